{{- if not .Values.webhooks.url -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "drainable.labels" . | nindent 6 }}
{{- end }}
