{{- $name := include "drainable.name" . }}
{{- $managed := eq (include "drainable.certificateMode" .) "managed" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "drainable.clusterMetadata" . | nindent 2 }}
rules:
  {{- include (ternary "drainable.handOverRules" "drainable.watchRules" (not (empty .isHandOver))) . | trim | nindent 2 }}
  {{- if $managed }}
  # To keep caBundle set.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "drainable.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "drainable.namespace" . | quote }}}
{{- if $managed }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "drainable.secretName" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "drainable.namespace" . | quote }}}
{{- end }}
