{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if $.Values.hostNetwork }}
  {{- fail "a NetworkPolicy does not apply to pods on the host's network: set only one of networkPolicy.enabled and hostNetwork" }}
{{- end }}
{{- /* Egress stays open, since no selector finds the API server on every cluster. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "drainable.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [{{ $.Chart.Name }}, {{ $.Chart.Name }}-monitor, {{ $.Chart.Name }}-hand-over]}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "webhook" .webhookFrom "admin" .metricsFrom }}
    - ports: [{port: {{ $port }}}]
      {{- with $peers }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
