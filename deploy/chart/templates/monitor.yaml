{{- with .Values.monitor }}
{{- if .enabled }}
{{- $name := printf "%s-monitor" (include "drainable.name" $) }}
{{- /* Its labels keep it out of the webhook's Service and budget. */}}
{{- $labels := dict "app.kubernetes.io/name" (printf "%s-monitor" $.Chart.Name) "app.kubernetes.io/instance" $.Release.Name }}
{{- $clusterMetadata := dict "name" $name "labels" $labels }}
{{- $metadata := merge (dict "namespace" (include "drainable.namespace" $)) $clusterMetadata }}
{{- $kinds := concat (include "drainable.kinds" $ | fromJsonArray) ($.Files.Get "forecast-kinds.json" | fromJsonArray) }}
{{- range $row := ($.Values.policy | default dict).operatorStates }}
  {{- range compact (list $row $row.unless $row.onlyIf) }}
    {{- $kinds = append $kinds (dict "group" $row.group "resource" (.resource | default (include "drainable.plural" .kind))) }}
  {{- end }}
{{- end }}
{{- $rehearses := not (has "--no-rehearse" (.args | default list)) }}
{{- $resources := dict }}
{{- range $kinds }}
  {{- $_ := set $resources .group (append (get $resources .group | default list) .resource) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $clusterMetadata }}
rules:
  {{- range $group, $names := $resources }}
  - {apiGroups: [{{ quote $group }}], resources: {{ toJson (uniq $names) }}, verbs: [list]}
  {{- end }}
{{- if $rehearses }}
  - {apiGroups: [""], resources: [pods, pods/eviction], verbs: [create]}
---
# RBAC cannot limit `create` to dry runs. The forecast trusts a policy with such a name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson (dict "name" (printf "%s.drainable.io" $name) "labels" $labels) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- /* A defaulted field would conflict under server-side apply. */}}
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/eviction], operations: [CREATE], scope: Namespaced}
  matchConditions:
    - name: by-the-monitor
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "drainable.namespace" $ }}:{{ $name }}'
  validations:
    - {expression: "request.?dryRun.orValue(false)", message: the monitor may send only dry runs}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $clusterMetadata }}
spec:
  policyName: {{ $name }}.drainable.io
  validationActions: [Deny]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $clusterMetadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "drainable.namespace" $ | quote }}}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $labels }}
  # A monitor whose forecast fails is unready, and still has to be scraped.
  publishNotReadyAddresses: true
  ports:
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ include "drainable.namespace" $ | quote }}
  labels: {{ toJson $labels }}
  # Nothing waits for it, so a short gap does no harm.
  annotations: {drainable.io/ignore: "single-replica,no-shutdown-delay"}
spec:
  replicas: 1
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson (merge (dict) $labels $.Values.podLabels) }}
      {{- with $.Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: {{ include "drainable.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - monitor
            - --admin-listen={{ $.Values.listenAddress }}:8080
            - --interval={{ .interval }}
            - --policy=/etc/drainable/policy/policy.yaml
            - --log-level={{ $.Values.logLevel }}
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources: {{ toJson .resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policy, mountPath: /etc/drainable/policy, readOnly: true}
      volumes:
        - {name: policy, configMap: {name: {{ include "drainable.name" $ }}}}
      {{- include "drainable.placement" $ | nindent 6 }}
{{- if $.Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ include "drainable.namespace" $ | quote }}
  labels: {{ toJson (merge (dict) $labels $.Values.monitoring.labels) }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  endpoints:
    # Keeps a blocker's namespace from being replaced by the monitor's own.
    - {port: admin, honorLabels: true}
{{- end }}
{{- end }}
{{- end }}
