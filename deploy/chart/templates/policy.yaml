{{- include "drainable.checkPolicy" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    apiVersion: drainable.io/v1
    kind: Policy
    {{- with omit (.Values.policy | default dict) "apiVersion" "kind" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
