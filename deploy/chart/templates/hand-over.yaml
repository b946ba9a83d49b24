{{- with .Values.handOver }}
{{- if .enabled }}
{{- $values := deepCopy $.Values }}
{{- range $key := list "replicas" "ports" "resources" }}
  {{- $_ := set $values $key (required "the defaults of handOver are missing: upgrade with --reset-then-reuse-values" (get $.Values.handOver $key)) }}
{{- end }}
{{- /* A review takes up to 8 s. */}}
{{- $_ := set $values.webhooks "timeoutSeconds" 10 }}
{{- $_ := set $values.webhooks "annotations" (merge (dict "drainable.io/hand-over-timeout" .timeout) ($values.webhooks.annotations | default dict)) }}
{{- $_ := set $values.monitoring "alertRules" false }}
{{- $root := dict "isHandOver" true "Values" $values "Release" $.Release "Chart" $.Chart "Files" $.Files }}
{{- range list "rbac" "certificates" "ca-bundle-policy" "deployment" "service" "budget" "monitoring" }}
{{- with include (printf "%s/%s.yaml" $.Template.BasePath .) $root | trim | trimPrefix "---" | trim }}
---
{{ . }}
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "drainable.configurationMetadata" $root | nindent 2 }}
webhooks:
  # The forecast knows it by this name.
  - name: hand-over.drainable.io
    {{- include "drainable.entry" (dict "root" $root "path" "/evict" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/eviction]
        operations: [CREATE]
        scope: Namespaced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "drainable.clusterMetadata" $root | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- /* A defaulted field would conflict under server-side apply. */}}
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE], scope: Namespaced}
  matchConditions:
    - name: by-the-hand-over-webhook
      expression: request.userInfo.username == '{{ include "drainable.user" $root }}'
  variables:
    - {name: owners, expression: "object.metadata.?ownerReferences.orValue([])"}
    - {name: oldOwners, expression: "oldObject.metadata.?ownerReferences.orValue([])"}
    - name: isMovedByHandOver
      expression: >-
        [object, oldObject].exists(pod,
        pod.metadata.?labels[?'pod-template-hash'].orValue('') == 'released' ||
        pod.metadata.?labels[?'drainable.io/released'].hasValue()) &&
        (variables.owners + variables.oldOwners).all(owner,
        owner in variables.owners && owner in variables.oldOwners ||
        owner.apiVersion == 'apps/v1' && owner.kind in ['ReplicaSet', 'Deployment'])
  validations:
    - message: a hand-over changes neither a pod's spec nor its finalizers
      expression: object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers
    - message: a hand-over changes only its own annotations, and the deletion cost
      expression: >-
        {{- $keys := list "drainable.io/release" "drainable.io/claim" "drainable.io/held-since" "controller.kubernetes.io/pod-deletion-cost" }}
        {{- include "drainable.changesOnly" (dict "field" "annotations" "keys" $keys) | nindent 8 }}
    - message: a hand-over changes no label but pod-template-hash
      expression: >-
        {{- include "drainable.changesOnly" (dict "field" "labels" "keys" (list "pod-template-hash" "drainable.io/released")) | nindent 8 }}
    - message: a hand-over changes labels and owners only to release a pod or to give it back
      expression: >-
        variables.isMovedByHandOver ||
        variables.owners == variables.oldOwners && object.metadata.?labels == oldObject.metadata.?labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "drainable.clusterMetadata" $root | nindent 2 }}
spec:
  policyName: {{ include "drainable.name" $root }}
  validationActions: [Deny]
{{- end }}
{{- end }}
