{{- if not .Values.webhooks.url -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
  {{- if eq (include "drainable.certificateMode" .) "openshift" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "drainable.secretName" . }}
  {{- end }}
spec:
  selector:
    {{- include "drainable.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
{{- end }}
