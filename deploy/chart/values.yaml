image:
  # Push the image to your registry, and name it here.
  repository: drainable
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# The policy file, less its apiVersion and kind. A change is loaded without a restart.
# Each kind under `workloads` also gets its permissions and webhook rules.
policy:
  extends: default

webhooks:
  # Refuse writes while the webhook cannot be reached. Mutation, scaling, autoscalers, Services,
  # updates of the kinds under the policy's `workloads`, and the bootstrap namespaces stay fail-open.
  failClosed: false
  # What has to be able to start before the webhook can. Its own namespace always counts as one.
  bootstrapNamespaces: [kube-system]
  # The same, by the value of the label openshift.io/run-level.
  bootstrapRunLevels: ["0", "1"]
  # Never reviewed.
  excludedNamespaces: []
  # Have the API server skip the calls whose answer is known from `policy` above: with a built-in
  # profile, both calls for most pods. While it is on, the policy's ConfigMap cannot be edited by hand.
  skipOrdinaryPods: true
  timeoutSeconds: 3
  # For both webhook configurations. AKS needs admissions.enforcer/disabled: "true".
  annotations: {}
  # The https address of a webhook that you run outside the cluster. No pods are installed for it.
  url: ""

certificates:
  # managed:     the replicas issue and renew their own, and set caBundle.
  # certManager: cert-manager issues it, and injects caBundle.
  # openshift:   OpenShift's service CA does both.
  # existing:    you keep tls.crt and tls.key in the Secret `secretName`, and give `caBundle`.
  mode: managed
  # For managed: each is renewed after two thirds of its life.
  validity: 90d
  caValidity: 1095d
  # For certManager. Empty for a CA of the release's own.
  issuerRef: {}
  # For existing. caBundle is PEM, and is also used with webhooks.url.
  secretName: ""
  caBundle: ""
  # A ConfigMap whose ca.crt signed the API server's client certificate. If set, one is demanded.
  clientCaConfigMap: ""

# "[::]" on an IPv6 cluster.
listenAddress: 0.0.0.0

# For a control plane that cannot reach pods' addresses, as on EKS with your own network plugin.
hostNetwork: false
# The webhook's own ports. With hostNetwork they have to be free on the nodes.
ports:
  webhook: 8443
  admin: 8080

service:
  port: 8443

# Limits who can reach the webhooks' and the monitor's pods. Each list has NetworkPolicy peers, and an
# empty one admits everyone to that port. webhookFrom has to include the API server.
networkPolicy:
  enabled: false
  webhookFrom: []
  metricsFrom: []

# Holds anyone's eviction of a Deployment's last pod until its replacement is available. A Deployment
# opts in by an annotation, or by `policy.handOver`. See docs/hand-overs.md.
handOver:
  enabled: false
  # An eviction is allowed after this long, whatever has become of the replacement.
  timeout: 10m
  replicas: 2
  # They differ from the main webhook's, for hostNetwork.
  ports:
    webhook: 8444
    admin: 8081
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
    limits:
      memory: 256Mi

# Repeats the forecast, and serves it as metrics and as a page. It can list the whole cluster, except
# for its Secrets and ConfigMaps. docs/monitor.md sizes it.
monitor:
  enabled: false
  interval: 5m
  # Further flags of `drainable monitor`, such as --at-minimum or --group-by=team. With --no-rehearse,
  # its account may only read.
  args: []
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alertRules: false
  # Added to both, for your Prometheus to select them by.
  labels: {}

# docs/performance.md says where these come from.
resources:
  requests:
    cpu: 20m
    memory: 64Mi
  limits:
    memory: 256Mi

# Install into this namespace, and not the release's.
namespaceOverride: ""
# Also render the Namespace, for installs without Helm or with namespaceOverride.
createNamespace: false
logLevel: info
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
