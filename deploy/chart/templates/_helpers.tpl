{{- define "drainable.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}
{{- else }}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 53 | trimSuffix "-" }}
{{- end }}
{{- end }}

{{- define "drainable.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "drainable.clusterMetadata" -}}
name: {{ include "drainable.name" . }}
labels:
  {{- include "drainable.labels" . | nindent 2 }}
{{- end }}

{{- define "drainable.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "drainable.clusterMetadata" . }}
{{- end }}

{{- define "drainable.secretName" -}}
{{- if eq .Values.certificates.mode "existing" }}
{{- required "certificates.mode=existing needs certificates.secretName" .Values.certificates.secretName }}
{{- else }}{{ include "drainable.name" . }}-tls
{{- end }}
{{- end }}

{{- define "drainable.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/* The fields of a pod's spec that the webhook and the monitor share. */}}
{{- define "drainable.placement" -}}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . }}
  {{- end }}
{{- end }}
{{- end }}
