{{- $objects := include "drainable.objectRules" . | trim }}
{{- $advisory := include "drainable.advisoryRules" . | trim }}
{{- $entries := list (dict "name" "validate" "failurePolicy" "Ignore" "rules" (printf "%s\n%s" $objects $advisory)) }}
{{- with .Values.webhooks }}
{{- if .failClosed }}
{{- $named := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (append (.bootstrapNamespaces | default list) (include "drainable.namespace" $)) }}
{{- $early := dict "key" "openshift.io/run-level" "operator" "In" "values" .bootstrapRunLevels }}
{{- $notNamed := set (deepCopy $named) "operator" "NotIn" }}
{{- $notEarly := set (deepCopy $early) "operator" "NotIn" }}
{{- $entries = list (dict "name" "validate" "failurePolicy" "Fail" "rules" $objects "namespaces" (list $notNamed $notEarly)) }}
{{- /* A selector cannot say "or", so each kind of bootstrap namespace has its own entry. */}}
{{- $entries = append $entries (dict "name" "bootstrap.validate" "failurePolicy" "Ignore" "rules" $objects "namespaces" (list $named)) }}
{{- if .bootstrapRunLevels }}
{{- $entries = append $entries (dict "name" "run-level.validate" "failurePolicy" "Ignore" "rules" $objects "namespaces" (list $notNamed $early)) }}
{{- end }}
{{- $entries = append $entries (dict "name" "advisory.validate" "failurePolicy" "Ignore" "rules" $advisory) }}
{{- end }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "drainable.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- range $entries }}
  - name: {{ .name }}.drainable.io
    {{- include "drainable.entry" (dict "root" $ "path" "/validate" "failurePolicy" .failurePolicy "namespaces" .namespaces) | nindent 4 }}
    rules:
      {{- .rules | nindent 6 }}
    matchConditions:
      {{- include "drainable.validatingConditions" $ | nindent 6 }}
      {{- with include "drainable.validatingNarrowing" $ }}
      {{- trim . | nindent 6 }}
      {{- end }}
  {{- end }}
