# Rendered from deploy/chart by `UPDATE=1 tests/run`. Set the image before you apply it.
---
# Source: drainable/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "drainable"
  labels:
    pod-security.kubernetes.io/enforce: restricted

---
# Source: drainable/templates/budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: drainable
      app.kubernetes.io/instance: "drainable"

---
# Source: drainable/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
---
# Source: drainable/templates/certificates.yaml
# The replicas fill it. It is created here because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  namespace: "drainable"
  name: drainable-tls
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
type: Opaque

---
# Source: drainable/templates/policy.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
data:
  policy.yaml: |
    apiVersion: drainable.io/v1
    kind: Policy
    extends: default

---
# Source: drainable/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
rules:
  - apiGroups: [""]
    resources: ["namespaces","replicationcontrollers"]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["daemonsets","deployments","replicasets","statefulsets"]
    verbs: [list, watch]
  - apiGroups: ["apps.kruise.io"]
    resources: ["clonesets","daemonsets","statefulsets"]
    verbs: [list, watch]
  - apiGroups: ["apps.openshift.io"]
    resources: ["deploymentconfigs"]
    verbs: [list, watch]
  - apiGroups: ["argoproj.io"]
    resources: ["rollouts"]
    verbs: [list, watch]
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: ["cronjobs","jobs"]
    verbs: [list, watch]
  - apiGroups: ["keda.sh"]
    resources: ["scaledobjects"]
    verbs: [list, watch]
  - apiGroups: ["monitoring.coreos.com"]
    resources: ["alertmanagers","prometheuses","prometheusagents","thanosrulers"]
    verbs: [list, watch]
  - apiGroups: ["policy"]
    resources: ["poddisruptionbudgets"]
    verbs: [list, watch]
  - apiGroups: ["postgresql.cnpg.io"]
    resources: ["clusters"]
    verbs: [list, watch]
  # To keep caBundle set.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [drainable]
    verbs: [get, patch]
---
# Source: drainable/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drainable}
subjects:
  - {kind: ServiceAccount, name: drainable, namespace: "drainable"}
---
# Source: drainable/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [drainable-tls]
    verbs: [get, update]
---
# Source: drainable/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drainable}
subjects:
  - {kind: ServiceAccount, name: drainable, namespace: "drainable"}

---
# Source: drainable/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
spec:
  selector:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
  ports:
    - {name: webhook, port: 8443, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}

---
# Source: drainable/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "drainable"
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
  annotations:
    # It goes on answering after SIGTERM by itself.
    drainable.io/ignore: no-shutdown-delay
    # Its budget protects it, and needs no webhook to be up.
    drainable.io/hand-over: "false"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: drainable
      app.kubernetes.io/instance: "drainable"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drainable
        app.kubernetes.io/instance: "drainable"
    spec:
      serviceAccountName: drainable
      # A Service called drainable would otherwise set DRAINABLE_* variables.
      enableServiceLinks: false
      # No runAsUser: OpenShift assigns one, and elsewhere the image's applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: drainable
          image: "drainable:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --cluster
            - --listen=0.0.0.0:8443
            - --admin-listen=0.0.0.0:8080
            - --policy=/etc/drainable/policy/policy.yaml
            - --log-level=info
            - --tls-secret=drainable/drainable-tls
            - --service=drainable
            - --webhook-configuration=drainable
            - --certificate-validity=90d
            - --ca-validity=1095d
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policy, mountPath: /etc/drainable/policy, readOnly: true}
      volumes:
        - {name: policy, configMap: {name: drainable}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: drainable
              app.kubernetes.io/instance: "drainable"

---
# Source: drainable/templates/mutating-webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
webhooks:
  - name: mutate.drainable.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: drainable
        namespace: "drainable"
        port: 8443
        path: /mutate
    namespaceSelector: {}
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
      - name: not-drainable-itself
        expression: >-
          request.namespace != 'drainable' ||
          !object.metadata.?generateName.orValue(request.name).startsWith('drainable')
      - name: no-daemonset-or-mirror-pod
        expression: >-
          !(request.resource.group == '' && request.resource.resource == 'pods') || !(
          object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() ||
          has(object.metadata.ownerReferences) &&
          size(object.metadata.ownerReferences) <= 100 &&
          object.metadata.ownerReferences.exists(owner,
          owner.kind == 'DaemonSet' && owner.?controller.orValue(false)))
      - name: changes-the-template
        expression: >-
          request.operation == 'CREATE' || object.spec.template != oldObject.spec.template

---
# Source: drainable/templates/validating-webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: drainable
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
webhooks:
  - name: validate.drainable.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: drainable
        namespace: "drainable"
        port: 8443
        path: /validate
    namespaceSelector: {}
    rules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["pods","replicationcontrollers"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps.openshift.io"]
        apiVersions: ["*"]
        resources: ["deploymentconfigs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps"]
        apiVersions: ["v1"]
        resources: ["daemonsets","deployments","replicasets","statefulsets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["batch"]
        apiVersions: ["v1"]
        resources: ["cronjobs","jobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["policy"]
        apiVersions: ["v1"]
        resources: ["poddisruptionbudgets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps.kruise.io"]
        apiVersions: ["*"]
        resources: ["clonesets","daemonsets","statefulsets"]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: ["argoproj.io"]
        apiVersions: ["*"]
        resources: ["rollouts"]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: ["monitoring.coreos.com"]
        apiVersions: ["*"]
        resources: ["alertmanagers","prometheuses","prometheusagents","thanosrulers"]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: ["postgresql.cnpg.io"]
        apiVersions: ["*"]
        resources: ["clusters"]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["services"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["autoscaling"]
        apiVersions: ["v2"]
        resources: ["horizontalpodautoscalers"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["keda.sh"]
        apiVersions: ["*"]
        resources: ["scaledobjects"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps.kruise.io"]
        apiVersions: ["*"]
        resources: ["clonesets","daemonsets","statefulsets"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["argoproj.io"]
        apiVersions: ["*"]
        resources: ["rollouts"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["monitoring.coreos.com"]
        apiVersions: ["*"]
        resources: ["alertmanagers","prometheuses","prometheusagents","thanosrulers"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["postgresql.cnpg.io"]
        apiVersions: ["*"]
        resources: ["clusters"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["replicationcontrollers/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["apps.kruise.io"]
        apiVersions: ["*"]
        resources: ["clonesets/scale","statefulsets/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["apps.openshift.io"]
        apiVersions: ["*"]
        resources: ["deploymentconfigs/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["apps"]
        apiVersions: ["v1"]
        resources: ["deployments/scale","replicasets/scale","statefulsets/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["argoproj.io"]
        apiVersions: ["*"]
        resources: ["rollouts/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["monitoring.coreos.com"]
        apiVersions: ["*"]
        resources: ["alertmanagers/scale","prometheuses/scale","prometheusagents/scale","thanosrulers/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["postgresql.cnpg.io"]
        apiVersions: ["*"]
        resources: ["clusters/scale"]
        operations: [UPDATE]
        scope: Namespaced
    matchConditions:
      - name: not-drainable-itself
        expression: >-
          request.namespace != 'drainable' ||
          !object.metadata.?generateName.orValue(request.name).startsWith('drainable')
      - name: no-daemonset-or-mirror-pod
        expression: >-
          !(request.resource.group == '' && request.resource.resource == 'pods') || !(
          object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() ||
          has(object.metadata.ownerReferences) &&
          size(object.metadata.ownerReferences) <= 100 &&
          object.metadata.ownerReferences.exists(owner,
          owner.kind == 'DaemonSet' && owner.?controller.orValue(false)))
      - name: changes-what-rules-read
        expression: >-
          request.operation == 'CREATE' || ((request.resource.group == '' && request.resource.resource == 'pods')
          ? object.spec.?tolerations != oldObject.spec.?tolerations
          : object.?spec != oldObject.?spec || object.metadata.?labels != oldObject.metadata.?labels ||
          object.metadata.?annotations != oldObject.metadata.?annotations)
      - name: not-terminating
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: not-made-by-a-reviewed-workload
        expression: >-
          !has(object.metadata.ownerReferences) ||
          size(object.metadata.ownerReferences) > 100 ||
          !object.metadata.ownerReferences.exists(owner, owner.?controller.orValue(false) &&
          [string(owner.apiVersion), string(owner.kind),
          string(request.resource.group), string(request.resource.resource)] in [
          ['apps/v1', 'Deployment', 'apps', 'replicasets'], ['batch/v1', 'CronJob', 'batch', 'jobs'],
          ['apps.openshift.io/v1', 'DeploymentConfig', '', 'replicationcontrollers']])
      - name: not-made-by-a-declared-workload
        expression: >-
          !has(object.metadata.ownerReferences) ||
          size(object.metadata.ownerReferences) > 100 ||
          !([string(request.resource.group), string(request.resource.resource)] in
          [["","replicationcontrollers"],["apps.kruise.io","clonesets"],["apps.kruise.io","daemonsets"],["apps.kruise.io","statefulsets"],["apps.openshift.io","deploymentconfigs"],["apps","daemonsets"],["apps","deployments"],["apps","replicasets"],["apps","statefulsets"],["argoproj.io","rollouts"],["monitoring.coreos.com","alertmanagers"],["monitoring.coreos.com","prometheuses"],["monitoring.coreos.com","prometheusagents"],["monitoring.coreos.com","thanosrulers"],["postgresql.cnpg.io","clusters"]]) ||
          !object.metadata.ownerReferences.exists(owner, owner.?controller.orValue(false) &&
          [string(owner.apiVersion).split('/')[0], string(owner.kind)] in
          [["apps.kruise.io","CloneSet"],["apps.kruise.io","DaemonSet"],["apps.kruise.io","StatefulSet"],["argoproj.io","Rollout"],["monitoring.coreos.com","Alertmanager"],["monitoring.coreos.com","Prometheus"],["monitoring.coreos.com","PrometheusAgent"],["monitoring.coreos.com","ThanosRuler"],["postgresql.cnpg.io","Cluster"]])
      - name: only-sticky-services
        expression: >-
          !(request.resource.group == '' && request.resource.resource == 'services') ||
          object.spec.?sessionAffinity.orValue('') == 'ClientIP'

---
# Source: drainable/templates/ca-bundle-policy.yaml
# RBAC cannot limit `patch` to a field. Whoever can rewrite a mutating configuration can rewrite any object.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drainable-ca-bundle
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [drainable]
        operations: [UPDATE]
        scope: Cluster
  matchConditions:
    - name: by-the-webhook
      expression: request.userInfo.username == 'system:serviceaccount:drainable:drainable'
  variables:
    - {name: after, expression: "dyn(object).?webhooks.orValue([])"}
    - {name: before, expression: "dyn(oldObject).?webhooks.orValue([])"}
  validations:
    - message: the webhook may change only caBundle
      expression: >-
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(field,
        dyn(object).metadata[?field] == dyn(oldObject).metadata[?field]) &&
        variables.after.map(webhook, webhook.name) == variables.before.map(webhook, webhook.name) &&
        variables.after.all(after, variables.before.exists(before, before.name == after.name &&
        before.all(field, field in after) &&
        after.all(field, field == 'clientConfig' || after[?field] == before[?field]) &&
        after.clientConfig.?url == before.clientConfig.?url &&
        after.clientConfig.?service == before.clientConfig.?service))
---
# Source: drainable/templates/ca-bundle-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drainable-ca-bundle
  labels:
    app.kubernetes.io/name: drainable
    app.kubernetes.io/instance: "drainable"
spec:
  policyName: drainable-ca-bundle
  validationActions: [Deny]
