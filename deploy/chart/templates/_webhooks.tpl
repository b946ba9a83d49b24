{{- define "drainable.configurationMetadata" -}}
{{ include "drainable.clusterMetadata" . }}
{{- if eq .Values.certificates.mode "certManager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "drainable.name" . }}
{{- else if eq .Values.certificates.mode "openshift" }}
annotations:
  service.beta.openshift.io/inject-cabundle: "true"
{{- end }}
{{- end }}

{{/* What all entries share. Takes root, path, failurePolicy and more namespace expressions. */}}
{{- define "drainable.entry" -}}
{{- $values := .root.Values -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy }}
timeoutSeconds: {{ $values.webhooks.timeoutSeconds }}
matchPolicy: Equivalent
clientConfig:
  service:
    name: {{ include "drainable.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
    port: {{ $values.service.port }}
    path: {{ .path }}
  {{- /* Even an empty caBundle would conflict with whoever else sets the field. */}}
  {{- if eq $values.certificates.mode "existing" }}
  caBundle: {{ required "certificates.mode=existing needs certificates.caBundle" $values.certificates.caBundle | b64enc }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ prepend $values.webhooks.excludedNamespaces .root.Release.Namespace | toJson }}
    {{- range .namespaces }}
    {{- if .values }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}

{{/*
Searching a long list takes the API server seconds, and can exceed CEL's cost budget. Above this
length, a match condition has the webhook called instead.
*/}}
{{- define "drainable.longestSearchedList" }}100{{ end }}

{{- define "drainable.notNodeBound" -}}
- name: no-daemonset-or-mirror-pod
  expression: >-
    request.resource.resource != 'pods' || !(
    object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() ||
    has(object.metadata.ownerReferences) &&
    size(object.metadata.ownerReferences) <= {{ include "drainable.longestSearchedList" . }} &&
    object.metadata.ownerReferences.exists(owner,
    owner.kind == 'DaemonSet' && owner.?controller.orValue(false)))
{{- end }}

{{- define "drainable.validatingConditions" -}}
{{ include "drainable.notNodeBound" . }}
- name: changes-what-rules-read
  expression: >-
    request.operation == 'CREATE' || (request.resource.resource == 'pods'
    ? object.spec.?tolerations != oldObject.spec.?tolerations
    : object.?spec != oldObject.?spec || object.metadata.?labels != oldObject.metadata.?labels ||
    object.metadata.?annotations != oldObject.metadata.?annotations)
- name: not-terminating
  expression: "!has(object.metadata.deletionTimestamp)"
- name: not-made-by-a-reviewed-workload
  expression: >-
    request.resource.resource == 'pods' || !has(object.metadata.ownerReferences) ||
    size(object.metadata.ownerReferences) > {{ include "drainable.longestSearchedList" . }} ||
    !object.metadata.ownerReferences.exists(owner, owner.?controller.orValue(false) &&
    [string(owner.apiVersion), string(owner.kind), string(request.resource.resource)] in [
    ['apps/v1', 'Deployment', 'replicasets'], ['batch/v1', 'CronJob', 'jobs'],
    ['apps.openshift.io/v1', 'DeploymentConfig', 'replicationcontrollers']])
- name: only-sticky-services
  expression: >-
    request.resource.resource != 'services' || object.spec.?sessionAffinity.orValue('') == 'ClientIP'
{{- end }}

{{/* Writes that can be denied. A defaulted `scope` would conflict under server-side apply. */}}
{{- define "drainable.objectRules" -}}
- apiGroups: [""]
  apiVersions: [v1]
  resources: [pods, replicationcontrollers]
  operations: [CREATE, UPDATE]
  scope: Namespaced
- apiGroups: [apps]
  apiVersions: [v1]
  resources: [deployments, statefulsets, replicasets, daemonsets]
  operations: [CREATE, UPDATE]
  scope: Namespaced
- apiGroups: [batch]
  apiVersions: [v1]
  resources: [jobs, cronjobs]
  operations: [CREATE, UPDATE]
  scope: Namespaced
- apiGroups: [policy]
  apiVersions: [v1]
  resources: [poddisruptionbudgets]
  operations: [CREATE, UPDATE]
  scope: Namespaced
- apiGroups: [apps.openshift.io]
  apiVersions: [v1]
  resources: [deploymentconfigs]
  operations: [CREATE, UPDATE]
  scope: Namespaced
{{- end }}

{{/* Writes that must never wait for the webhook to be up. */}}
{{- define "drainable.advisoryRules" -}}
- apiGroups: [""]
  apiVersions: [v1]
  resources: [services]
  operations: [CREATE, UPDATE]
  scope: Namespaced
- apiGroups: [""]
  apiVersions: [v1]
  resources: [replicationcontrollers/scale]
  operations: [UPDATE]
  scope: Namespaced
- apiGroups: [apps]
  apiVersions: [v1]
  resources: [deployments/scale, statefulsets/scale, replicasets/scale]
  operations: [UPDATE]
  scope: Namespaced
- apiGroups: [apps.openshift.io]
  apiVersions: [v1]
  resources: [deploymentconfigs/scale]
  operations: [UPDATE]
  scope: Namespaced
- apiGroups: [autoscaling]
  apiVersions: [v2]
  resources: [horizontalpodautoscalers]
  operations: [CREATE, UPDATE]
  scope: Namespaced
- apiGroups: [keda.sh]
  apiVersions: [v1alpha1]
  resources: [scaledobjects]
  operations: [CREATE, UPDATE]
  scope: Namespaced
{{- end }}
