{{- include "drainable.checkPolicy" . }}
{{- $policy := omit (.Values.policy | default dict) "apiVersion" "kind" }}
{{- $hasHandOvers := (.Values.handOver | default dict).enabled | default false }}
{{- if or $hasHandOvers (contains "\"handOver\":true" (toJson $policy)) }}
  {{- if not (hasKey $policy "handOverInstalled") }}
    {{- $_ := set $policy "handOverInstalled" $hasHandOvers }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    apiVersion: drainable.io/v1
    kind: Policy
    {{- with $policy }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
