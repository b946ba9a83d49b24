{{- $name := include "drainable.name" . }}
{{- if eq (include "drainable.certificateMode" .) "managed" -}}
# The replicas fill it. It is created here because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  namespace: {{ include "drainable.namespace" . | quote }}
  name: {{ include "drainable.secretName" . }}
  labels:
    {{- include "drainable.labels" . | nindent 4 }}
type: Opaque
{{- else if eq (include "drainable.certificateMode" .) "certManager" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "drainable.secretName" . }}
  dnsNames: [{{ $name }}.{{ include "drainable.namespace" . }}.svc]
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "name" $name) | toJson }}
{{- if not .Values.certificates.issuerRef }}
---
# A CA in between, since a self-signed certificate would change caBundle at every renewal.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: {{ include "drainable.namespace" . | quote }}, name: {{ $name }}-ca}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: {{ include "drainable.namespace" . | quote }}, name: {{ $name }}-root}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
