{{/*
A replica with a broken policy does not start, so Helm has to refuse it first. These are the
binary's checks that values.schema.json cannot express.
*/}}
{{- define "drainable.checkPolicy" -}}
{{- $policy := .Values.policy | default dict }}
{{- range $policy.workloads }}
  {{- include "drainable.checkDeclaration" . }}
{{- end }}

{{- $known := list }}
{{- range include "drainable.kinds" . | fromJsonArray }}
  {{- $known = append $known .kind }}
{{- end }}
{{- $matches := $policy.clusterOperators | default list }}
{{- range $policy.overrides }}
  {{- $matches = append $matches .match }}
{{- end }}
{{- range compact $matches }}
  {{- range .kinds }}
    {{- if not (has . $known) }}
      {{- fail (printf "policy: a match names the unknown kind `%s`; declare it under policy.workloads, or use one of %s" . ($known | uniq | sortAlpha | join ", ")) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes an entry of policy.workloads, and follows Declaration::validate. */}}
{{- define "drainable.checkDeclaration" -}}
{{- $kind := .kind }}
{{- if and .template .podFields }}
  {{- fail (printf "policy.workloads: %s: podFields is for a kind without a template" $kind) }}
{{- end }}
{{- if not (or .template .labels .addedLabels) }}
  {{- fail (printf "policy.workloads: no budget could select %s's pods; give template, labels or addedLabels" $kind) }}
{{- end }}
{{- $paths := include "drainable.declaredPaths" . | fromJsonArray }}
{{- range $outerIndex, $outer := $paths }}
  {{- range $innerIndex, $inner := $paths }}
    {{- if and (ne $outerIndex $innerIndex) (hasPrefix (print $outer ".") (print $inner ".")) }}
      {{- fail (printf "policy.workloads: %s: the path %s lies within %s, which is read as a whole" $kind $inner $outer) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
