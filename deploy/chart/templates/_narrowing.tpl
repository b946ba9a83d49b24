{{/*
The match conditions behind webhooks.skipOrdinaryPods. Each one spares a call whose answer is
known from the policy alone. When in doubt, call.

An expression must never fail: the write would be refused under failurePolicy Fail, and go
unreviewed under Ignore. So every optional field has a default, and no long list is searched.
*/}}

{{/*
"true" if calls may be skipped at all. The listed profiles need no call that the conditions below
skip, and a test holds them to that.
*/}}
{{- define "drainable.mayNarrow" -}}
{{- $profile := (.Values.policy | default dict).extends | default "default" }}
{{- if and .Values.webhooks.skipOrdinaryPods (has $profile (list "default" "audit" "strict")) }}true{{ end }}
{{- end }}

{{- define "drainable.mutatingNarrowing" -}}
{{- $policy := .Values.policy | default dict }}
{{- $changesSeconds := false }}
{{- $patchesTemplates := false }}
{{- $delaysShutdown := false }}
{{- range $section := prepend ($policy.overrides | default list) $policy }}
  {{- $settings := $section.tolerations | default dict }}
  {{- range $seconds := list $settings.notReadySeconds $settings.unreachableSeconds }}
    {{- /* `default` would take 0 for absent. A number is a float from a file, and an integer from --set. */}}
    {{- if not (or (kindIs "invalid" $seconds) (eq (float64 $seconds) 300.0)) }}
      {{- $changesSeconds = true }}
    {{- end }}
  {{- end }}
  {{- if $settings.templates }}
    {{- $patchesTemplates = true }}
  {{- end }}
  {{- if $section.shutdownDelaySeconds }}
    {{- $delaysShutdown = true }}
  {{- end }}
{{- end }}
{{- if include "drainable.mayNarrow" . }}
{{- if not $patchesTemplates }}
- name: only-pods
  expression: request.resource.resource == 'pods'
{{- end }}
{{- if not $changesSeconds }}
{{- /*
Like the DefaultTolerationSeconds plugin, this ignores operator and value. A skipped webhook is
not reinvoked if a later one removes the tolerations, but that plugin is, and puts them back.
*/}}
- name: pod-lacks-a-default-toleration{{ if $delaysShutdown }}-or-may-get-a-delay{{ end }}
  expression: >-
    request.resource.resource != 'pods' || !has(object.spec.tolerations) ||
    {{- if $delaysShutdown }}
    {{- /* Not by its ports: a later webhook may add the container that has some. */}}
    object.spec.?restartPolicy.orValue('Always') == 'Always' ||
    {{- end }}
    size(object.spec.tolerations) > {{ include "drainable.longestSearchedList" . }} ||
    !['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'].all(taint,
    object.spec.tolerations.exists(toleration,
    toleration.?key.orValue('') in ['', taint] &&
    toleration.?effect.orValue('') in ['', 'NoExecute']))
{{- end }}
{{- end }}
{{- end }}

{{- define "drainable.validatingNarrowing" -}}
{{- $policy := .Values.policy | default dict }}
{{- /* These cannot deny a controller's pod that has no cordon toleration. Any other rule might. */}}
{{- $harmlessRules := list
  "operator-tolerates-cordon" "tolerates-cordon"
  "pdb-allows-no-disruption" "pdb-overlap" "pdb-protects-nothing" "pdb-selects-nothing"
  "pdb-too-tight" "pdb-traps-unready-pods" "pdb-unscalable-pods" }}
{{- $deniesOtherRule := false }}
{{- range $section := prepend ($policy.overrides | default list) $policy }}
  {{- range $rule, $level := $section.rules }}
    {{- if and (eq (toString $level) "deny") (not (has $rule $harmlessRules)) }}
      {{- $deniesOtherRule = true }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (include "drainable.mayNarrow" .) (not $deniesOtherRule) }}
{{- /* Any other pod can get warnings. A built-in controller's pod gets a denial or nothing. */}}
- name: not-an-ordinary-pod
  expression: >-
    !{{ include "drainable.isCore" "pods" }} ||
    !has(object.metadata.ownerReferences) ||
    size(object.metadata.ownerReferences) > {{ include "drainable.longestSearchedList" . }} ||
    !object.metadata.ownerReferences.exists(owner, owner.?controller.orValue(false) && (
    owner.kind in ['ReplicaSet', 'StatefulSet'] && owner.apiVersion.startsWith('apps/') ||
    owner.kind == 'Job' && owner.apiVersion.startsWith('batch/') ||
    owner.kind == 'ReplicationController' && owner.apiVersion == 'v1')) ||
    has(object.spec.tolerations) && (
    size(object.spec.tolerations) > {{ include "drainable.longestSearchedList" . }} ||
    object.spec.tolerations.exists(toleration,
    toleration.?key.orValue('') in ['', 'node.kubernetes.io/unschedulable'] &&
    toleration.?effect.orValue('') in ['', 'NoSchedule']))
{{- end }}
{{- end }}
