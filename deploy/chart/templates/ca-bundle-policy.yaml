{{- if eq (include "drainable.certificateMode" .) "managed" }}
{{- $name := printf "%s-ca-bundle" (include "drainable.name" .) -}}
# RBAC cannot limit `patch` to a field. Whoever can rewrite a mutating configuration can rewrite any object.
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
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [{{ include "drainable.name" . }}]
        operations: [UPDATE]
        scope: Cluster
  matchConditions:
    - name: by-the-webhook
      expression: request.userInfo.username == '{{ include "drainable.user" . }}'
  variables:
    - {name: after, expression: "dyn(object).?webhooks.orValue([])"}
    - {name: before, expression: "dyn(oldObject).?webhooks.orValue([])"}
  validations:
    - message: the webhook may change only caBundle
      expression: >-
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(field,
        dyn(object).metadata[?field] == dyn(oldObject).metadata[?field]) &&
        variables.after.map(webhook, webhook.name) == variables.before.map(webhook, webhook.name) &&
        variables.after.all(after, variables.before.exists(before, before.name == after.name &&
        before.all(field, field in after) &&
        after.all(field, field == 'clientConfig' || after[?field] == before[?field]) &&
        after.clientConfig.?url == before.clientConfig.?url &&
        after.clientConfig.?service == before.clientConfig.?service))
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
