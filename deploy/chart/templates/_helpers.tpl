{{- define "drainable.releaseName" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}
{{- else }}{{ printf "%s-%s" .Release.Name .Chart.Name | lower | trunc 53 | trimSuffix "-" }}
{{- end }}
{{- end }}

{{/* hand-over.yaml renders a webhook's templates a second time, with isHandOver set. */}}
{{- define "drainable.suffix" }}{{ if .isHandOver }}-hand-over{{ end }}{{ end }}

{{- define "drainable.name" -}}
{{ include "drainable.releaseName" . }}{{ include "drainable.suffix" . }}
{{- end }}

{{- define "drainable.user" -}}
system:serviceaccount:{{ include "drainable.namespace" . }}:{{ include "drainable.name" . }}
{{- end }}

{{- define "drainable.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* A webhook outside the cluster brings its own certificate. */}}
{{- define "drainable.certificateMode" -}}
{{ if .Values.webhooks.url }}outside{{ else }}{{ .Values.certificates.mode }}{{ end }}
{{- end }}

{{- define "drainable.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}{{ include "drainable.suffix" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "drainable.clusterMetadata" -}}
name: {{ include "drainable.name" . }}
labels:
  {{- include "drainable.labels" . | nindent 2 }}
{{- end }}

{{- define "drainable.metadata" -}}
namespace: {{ include "drainable.namespace" . | quote }}
{{ include "drainable.clusterMetadata" . }}
{{- end }}

{{- define "drainable.secretName" -}}
{{- if eq (include "drainable.certificateMode" .) "existing" }}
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
