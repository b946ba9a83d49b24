{{- include "drainable.checkPolicy" . }}
{{- $policy := omit (.Values.policy | default dict) "apiVersion" "kind" }}
{{- $hasHandOvers := (.Values.handOver).enabled | default false }}
{{- if or $hasHandOvers (contains "\"handOver\":true" (toJson $policy)) }}
  {{- if not (hasKey $policy "handOverInstalled") }}
    {{- $_ := set $policy "handOverInstalled" $hasHandOvers }}
  {{- end }}
{{- end }}
{{- $text := "apiVersion: drainable.io/v1\nkind: Policy\n" }}
{{- with $policy }}
  {{- $text = print $text (toYaml .) "\n" }}
{{- end }}
{{- $mayNarrow := include "drainable.mayNarrow" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
  {{- if $mayNarrow }}
  annotations:
    drainable.io/rendered-policy: {{ toJson $text }}
  {{- end }}
data:
  policy.yaml: |
    {{- trim $text | nindent 4 }}
{{- if $mayNarrow }}
{{- $name := printf "%s-policy" (include "drainable.name" .) }}
---
# The webhooks' match conditions are made from the policy, and could not follow an edit by hand.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "drainable.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- /* A defaulted field would conflict under server-side apply. */}}
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ include "drainable.namespace" . | quote }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [{{ include "drainable.name" . }}]
        operations: [UPDATE]
        scope: Namespaced
  validations:
    - message: >-
        this edit would not apply to the writes that the API server skips. Change the policy
        with helm upgrade, or first set webhooks.skipOrdinaryPods=false
      expression: >-
        !object.metadata.?annotations[?'drainable.io/rendered-policy'].hasValue() ||
        object.metadata.annotations['drainable.io/rendered-policy'] == object.?data[?'policy.yaml'].orValue('')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "drainable.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
