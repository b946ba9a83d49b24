apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "drainable.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: mutate.drainable.io
    {{- include "drainable.entry" (dict "root" . "path" "/mutate" "failurePolicy" "Ignore") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
      # Patched only where the policy says `templates: true`.
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      {{- include "drainable.notItself" . | nindent 6 }}
      {{- include "drainable.notNodeBound" . | nindent 6 }}
      - name: changes-the-template
        expression: >-
          request.operation == 'CREATE' || object.spec.template != oldObject.spec.template
      {{- with include "drainable.mutatingNarrowing" . }}
      {{- trim . | nindent 6 }}
      {{- end }}
