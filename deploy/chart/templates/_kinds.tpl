{{/*
The table of kinds as a JSON list: the rows of kinds.json, and one for each of policy.workloads.
src/model/chart.rs generates that file, and describes a row.
*/}}
{{- define "drainable.kinds" -}}
{{- $rows := dict }}
{{- range .Files.Get "kinds.json" | fromJsonArray }}
  {{- $_ := set $rows (printf "%s/%s" .group .kind) . }}
{{- end }}
{{- range (.Values.policy | default dict).workloads }}
  {{- $key := printf "%s/%s" .group .kind }}
  {{- if and (hasKey $rows $key) (not (get $rows $key).declared) }}
    {{- fail (printf "policy.workloads: %s is built in, and cannot be declared" .kind) }}
  {{- end }}
  {{- $_ := set $rows $key (dict
    "group" .group "version" "*" "kind" .kind
    "resource" (.resource | default (include "drainable.plural" .kind))
    "declared" true "watched" true "review" "deniable" "judgedThroughOwner" true
    "scale" (kindIs "bool" .scale | ternary .scale (not .onEachNode))) }}
{{- end }}
{{- /* `range` sorts by key, so the chart renders the same every time. `values` would not. */}}
{{- $sorted := list }}
{{- range $rows }}
  {{- $sorted = append $sorted . }}
{{- end }}
{{- toJson $sorted }}
{{- end }}

{{/* Takes a kind. A test holds this to plural_of in src/model/declaration.rs. */}}
{{- define "drainable.plural" -}}
{{- $singular := lower . }}
{{- if regexMatch "(^|[^aeiou])y$" $singular }}{{ trimSuffix "y" $singular }}ies
{{- else if regexMatch "(s|x|ch|sh)$" $singular }}{{ $singular }}es
{{- else }}{{ $singular }}s
{{- end }}
{{- end }}

{{/* Takes an entry of policy.workloads. Gives the paths that are read, as a JSON list. */}}
{{- define "drainable.declaredPaths" -}}
{{- $templateLabels := printf "%s.metadata.labels" (.template | default "" | trimPrefix ".") }}
{{- $labels := .labels | default "" | trimPrefix "." }}
{{- $written := list "metadata" .size .shards .template .templateRef .ownBudget }}
{{- if ne $labels $templateLabels }}
  {{- $written = append $written $labels }}
{{- end }}
{{- range .podFields }}
  {{- $written = append $written . }}
{{- end }}
{{- $paths := list }}
{{- range compact $written }}
  {{- $paths = append $paths (trimPrefix "." .) }}
{{- end }}
{{- toJson $paths }}
{{- end }}

{{/* RBAC rules for the cache, one for each group. */}}
{{- define "drainable.watchRules" -}}
{{- $resources := dict }}
{{- range include "drainable.kinds" . | fromJsonArray }}
  {{- if .watched }}
    {{- $_ := set $resources .group (append (get $resources .group | default list) .resource) }}
  {{- end }}
{{- end }}
{{- range $group, $names := $resources }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $names }}
  verbs: [list, watch]
{{- end }}
{{- end }}

{{/*
Webhook rules, one for each group and version. Takes kinds, operations and perhaps a subresource.
A defaulted `scope` would conflict under server-side apply.
*/}}
{{- define "drainable.webhookRules" -}}
{{- $resources := dict }}
{{- range .kinds }}
  {{- $api := printf "%s/%s" .group .version }}
  {{- $name := list .resource $.subresource | compact | join "/" }}
  {{- $_ := set $resources $api (append (get $resources $api | default list) $name) }}
{{- end }}
{{- range $api, $names := $resources }}
- apiGroups: [{{ splitList "/" $api | first | quote }}]
  apiVersions: [{{ splitList "/" $api | last | quote }}]
  resources: {{ toJson $names }}
  operations: [{{ $.operations }}]
  scope: Namespaced
{{- end }}
{{- end }}
