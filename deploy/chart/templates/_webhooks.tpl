{{- define "drainable.configurationMetadata" -}}
name: {{ include "drainable.name" . }}
labels:
  {{- /* Not the chart's name, which an alias changes: the off switch selects by this label. */}}
  app.kubernetes.io/name: drainable
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- $annotations := deepCopy (.Values.webhooks.annotations | default dict) }}
{{- $mode := include "drainable.certificateMode" . }}
{{- if eq $mode "certManager" }}
  {{- $certificate := printf "%s/%s" (include "drainable.namespace" .) (include "drainable.name" .) }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" $certificate }}
{{- else if eq $mode "openshift" }}
  {{- $_ := set $annotations "service.beta.openshift.io/inject-cabundle" "true" }}
{{- end }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What all entries share. Takes root, path, failurePolicy and more namespace expressions. */}}
{{- define "drainable.entry" -}}
{{- $values := .root.Values -}}
admissionReviewVersions: [v1]
sideEffects: {{ if .root.isHandOver }}NoneOnDryRun{{ else }}None{{ end }}
failurePolicy: {{ .failurePolicy }}
timeoutSeconds: {{ $values.webhooks.timeoutSeconds }}
matchPolicy: Equivalent
clientConfig:
  {{- if $values.webhooks.url }}
  url: {{ print (trimSuffix "/" $values.webhooks.url) .path | quote }}
  {{- with $values.certificates.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
  {{- else }}
  service:
    name: {{ include "drainable.name" .root }}
    namespace: {{ include "drainable.namespace" .root | quote }}
    port: {{ $values.service.port }}
    path: {{ .path }}
  {{- /* Even an empty caBundle would conflict with whoever else sets the field. */}}
  {{- if eq $values.certificates.mode "existing" }}
  caBundle: {{ required "certificates.mode=existing needs certificates.caBundle" $values.certificates.caBundle | b64enc }}
  {{- end }}
  {{- end }}
{{- $expressions := list }}
{{- $excluded := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $values.webhooks.excludedNamespaces }}
{{- range prepend (.namespaces | default list) $excluded }}
  {{- if .values }}
    {{- $expressions = append $expressions . }}
  {{- end }}
{{- end }}
namespaceSelector: {{ if $expressions }}{{ dict "matchExpressions" $expressions | toJson }}{{ else }}{}{{ end }}
{{- end }}

{{/* Its namespace may be shared, as with a parent chart. */}}
{{- define "drainable.notItself" -}}
- name: not-drainable-itself
  expression: >-
    request.namespace != '{{ include "drainable.namespace" . }}' ||
    !object.metadata.?generateName.orValue(request.name).startsWith('{{ include "drainable.releaseName" . }}')
{{- end }}

{{/*
Searching a long list takes the API server seconds, and can exceed CEL's cost budget. Above this
length, a match condition has the webhook called instead.
*/}}
{{- define "drainable.longestSearchedList" }}100{{ end }}

{{/* Takes a resource of the core group. A custom one may have its name, as Knative's services do. */}}
{{- define "drainable.isCore" -}}
(request.resource.group == '' && request.resource.resource == '{{ . }}')
{{- end }}

{{- define "drainable.notNodeBound" -}}
- name: no-daemonset-or-mirror-pod
  expression: >-
    !{{ include "drainable.isCore" "pods" }} || !(
    object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() ||
    has(object.metadata.ownerReferences) &&
    size(object.metadata.ownerReferences) <= {{ include "drainable.longestSearchedList" . }} &&
    object.metadata.ownerReferences.exists(owner,
    owner.kind == 'DaemonSet' && owner.?controller.orValue(false)))
{{- end }}

{{/* A custom resource is sure to have only its metadata, so no other field may be assumed. */}}
{{- define "drainable.validatingConditions" -}}
{{- $unusualFields := list }}
{{- range (.Values.policy | default dict).workloads }}
  {{- range include "drainable.declaredPaths" . | fromJsonArray }}
    {{- $unusualFields = append $unusualFields (splitList "." . | first) }}
  {{- end }}
{{- end }}
{{- $unusualFields = without (uniq $unusualFields) "metadata" "spec" "status" -}}
{{ include "drainable.notItself" . }}
{{ include "drainable.notNodeBound" . }}
- name: changes-what-rules-read
  expression: >-
    request.operation == 'CREATE' || ({{ include "drainable.isCore" "pods" }}
    ? object.spec.?tolerations != oldObject.spec.?tolerations
    : object.?spec != oldObject.?spec || object.metadata.?labels != oldObject.metadata.?labels ||
    {{- range $unusualFields }}
    object[?'{{ . }}'] != oldObject[?'{{ . }}'] ||
    {{- end }}
    object.metadata.?annotations != oldObject.metadata.?annotations)
- name: not-terminating
  expression: "!has(object.metadata.deletionTimestamp)"
- name: not-made-by-a-reviewed-workload
  expression: >-
    !has(object.metadata.ownerReferences) ||
    size(object.metadata.ownerReferences) > {{ include "drainable.longestSearchedList" . }} ||
    !object.metadata.ownerReferences.exists(owner, owner.?controller.orValue(false) &&
    [string(owner.apiVersion), string(owner.kind),
    string(request.resource.group), string(request.resource.resource)] in [
    ['apps/v1', 'Deployment', 'apps', 'replicasets'], ['batch/v1', 'CronJob', 'batch', 'jobs'],
    ['apps.openshift.io/v1', 'DeploymentConfig', '', 'replicationcontrollers']])
{{ include "drainable.notMadeByDeclaredKind" . }}
- name: only-sticky-services
  expression: >-
    !{{ include "drainable.isCore" "services" }} ||
    object.spec.?sessionAffinity.orValue('') == 'ClientIP'
{{- end }}

{{/*
The webhook admits a Rollout's ReplicaSets and an operator's StatefulSets without judging them.
Sending them would only stop the operator while the webhook is down and fails closed.
*/}}
{{- define "drainable.notMadeByDeclaredKind" -}}
{{- $owners := list }}
{{- $children := list }}
{{- range include "drainable.kinds" . | fromJsonArray }}
  {{- if .declared }}
    {{- $owners = append $owners (list .group .kind) }}
  {{- end }}
  {{- if .judgedThroughOwner }}
    {{- $children = append $children (list .group .resource) }}
  {{- end }}
{{- end -}}
- name: not-made-by-a-declared-workload
  expression: >-
    !has(object.metadata.ownerReferences) ||
    size(object.metadata.ownerReferences) > {{ include "drainable.longestSearchedList" . }} ||
    !([string(request.resource.group), string(request.resource.resource)] in
    {{ toJson $children }}) ||
    !object.metadata.ownerReferences.exists(owner, owner.?controller.orValue(false) &&
    [string(owner.apiVersion).split('/')[0], string(owner.kind)] in
    {{ toJson $owners }})
{{- end }}

{{/* Writes that can be denied, and that `failClosed` refuses while the webhook is down. */}}
{{- define "drainable.objectRules" -}}
{{- $builtIn := list }}
{{- $declared := list }}
{{- range include "drainable.kinds" . | fromJsonArray }}
  {{- if .declared }}
    {{- $declared = append $declared . }}
  {{- else if eq .review "deniable" }}
    {{- $builtIn = append $builtIn . }}
  {{- end }}
{{- end }}
{{- include "drainable.webhookRules" (dict "kinds" $builtIn "operations" "CREATE, UPDATE") }}
{{- include "drainable.webhookRules" (dict "kinds" $declared "operations" "CREATE") }}
{{- end }}

{{/*
Writes that must never wait for the webhook to be up. Updates of declared kinds are among them,
since an operator may have to rewrite its resource to fail over or roll back. While the webhook is
up, it can still deny such an update.
*/}}
{{- define "drainable.advisoryRules" -}}
{{- $advisory := list }}
{{- $declared := list }}
{{- $scalable := list }}
{{- range include "drainable.kinds" . | fromJsonArray }}
  {{- if .declared }}
    {{- $declared = append $declared . }}
  {{- else if eq .review "advisory" }}
    {{- $advisory = append $advisory . }}
  {{- end }}
  {{- if .scale }}
    {{- $scalable = append $scalable . }}
  {{- end }}
{{- end }}
{{- include "drainable.webhookRules" (dict "kinds" $advisory "operations" "CREATE, UPDATE") }}
{{- include "drainable.webhookRules" (dict "kinds" $declared "operations" "UPDATE") }}
{{- include "drainable.webhookRules" (dict "kinds" $scalable "operations" "UPDATE" "subresource" "scale") }}
{{- end }}
