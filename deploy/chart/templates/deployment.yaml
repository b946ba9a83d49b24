{{- if not .Values.webhooks.url }}
{{- $name := include "drainable.name" . }}
{{- $certificates := .Values.certificates }}
{{- $webhookPort := int .Values.ports.webhook }}
{{- $adminPort := int .Values.ports.admin }}
{{- if eq $webhookPort $adminPort }}
  {{- fail "ports.webhook and ports.admin must differ" }}
{{- end }}
{{- $managed := eq $certificates.mode "managed" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
  annotations:
    # It goes on answering after SIGTERM by itself.
    drainable.io/ignore: no-shutdown-delay
    # Its budget protects it, and needs no webhook to be up.
    drainable.io/hand-over: "false"
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # An extra pod would need a further node for its ports.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "drainable.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "drainable.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service called drainable would otherwise set DRAINABLE_* variables.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # No runAsUser: OpenShift assigns one, and elsewhere the image's applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: drainable
          image: {{ include "drainable.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- if .isHandOver }}
            - --hand-over
            - --hand-over-timeout={{ .Values.handOver.timeout }}
            {{- else }}
            - --cluster
            {{- end }}
            - --listen={{ .Values.listenAddress }}:{{ $webhookPort }}
            - --admin-listen={{ .Values.listenAddress }}:{{ $adminPort }}
            - --policy=/etc/drainable/policy/policy.yaml
            - --log-level={{ .Values.logLevel }}
            {{- if $managed }}
            - --tls-secret={{ include "drainable.namespace" . }}/{{ include "drainable.secretName" . }}
            - --service={{ $name }}
            - --webhook-configuration={{ $name }}
            - --certificate-validity={{ $certificates.validity }}
            - --ca-validity={{ $certificates.caValidity }}
            {{- else }}
            - --tls-cert=/etc/drainable/tls/tls.crt
            - --tls-key=/etc/drainable/tls/tls.key
            {{- end }}
            {{- if $certificates.clientCaConfigMap }}
            - --client-ca=/etc/drainable/client-ca/ca.crt
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $webhookPort }}}
            - {name: admin, containerPort: {{ $adminPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policy, mountPath: /etc/drainable/policy, readOnly: true}
            {{- if not $managed }}
            - {name: tls, mountPath: /etc/drainable/tls, readOnly: true}
            {{- end }}
            {{- if $certificates.clientCaConfigMap }}
            - {name: client-ca, mountPath: /etc/drainable/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - {name: policy, configMap: {name: {{ include "drainable.releaseName" . }}}}
        {{- if not $managed }}
        - {name: tls, secret: {secretName: {{ include "drainable.secretName" . }}}}
        {{- end }}
        {{- with $certificates.clientCaConfigMap }}
        - {name: client-ca, configMap: {name: {{ . }}}}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "drainable.labels" . | nindent 14 }}
      {{- with include "drainable.placement" . }}{{ nindent 6 . }}{{ end }}
{{- end }}
