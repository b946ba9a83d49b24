# yaml-language-server: $schema=schema.json
# The built-in policy. Your own file is laid over it: see docs/policy.md.
apiVersion: drainable.io/v1
kind: Policy
rules:
  operator-tolerates-cordon: deny
  tolerates-cordon: warn
  unbounded-toleration: warn
  ineffective-toleration: warn
  pdb-allows-no-disruption: warn
  pdb-too-tight: warn
  pdb-overlap: warn
  pdb-unscalable-pods: warn
  pdb-selects-nothing: note
  pdb-traps-unready-pods: note
  missing-pdb: note
  single-replica: note
  unspread-replicas: note
  colocated-replicas: warn
  pinned-to-node: warn
  local-storage: warn
  abrupt-shutdown: warn
  slow-shutdown: note
  missing-readiness-probe: note
  sticky-sessions: note
  eviction-opt-out: note
  bare-pod: note
  no-spare-node: note
  spread-counts-cordoned: note
  shared-rwo-claim: note
  pdb-protects-nothing: note
  stateful-empty-dir: note
  released-pod: warn
  no-shutdown-delay: note
  short-shutdown-delay: note
clusterOperators:
  # openshift-operators holds what administrators install, not the platform itself.
  - {namespaces: ["openshift-*"], exceptNamespaces: [openshift-operators]}
  - annotationKeys: ["include.release.openshift.io/*"]
  - selector: {matchLabels: {drainable.io/cluster-operator: "true"}}
enforce: true
denyAcrossObjects: false
refuseExistingWorkloads: false
handOver: false
shutdownDelaySeconds: 0
tolerations:
  notReadySeconds: 300
  unreachableSeconds: 300
  templates: false
workloads:
  - group: argoproj.io
    kind: Rollout
    size: spec.replicas
    template: spec.template
    templateRef: spec.workloadRef
    revisionLabel: rollouts-pod-template-hash
  - group: apps.kruise.io
    kind: CloneSet
    size: spec.replicas
    template: spec.template
    generatedLabels: [controller-revision-hash, pod-template-hash]
  - group: apps.kruise.io
    kind: StatefulSet
    size: spec.replicas
    template: spec.template
    generatedLabels: [controller-revision-hash, statefulset.kubernetes.io/pod-name, apps.kubernetes.io/pod-index]
  - group: apps.kruise.io
    kind: DaemonSet
    size: status.desiredNumberScheduled
    onEachNode: true
    template: spec.template
    generatedLabels: [controller-revision-hash, pod-template-generation]
  - group: monitoring.coreos.com
    kind: Prometheus
    size: spec.replicas
    shards: spec.shards
    labels: spec.podMetadata.labels
    podFields: &prometheus-operator
      affinity: spec.affinity
      annotations: spec.podMetadata.annotations
      nodeSelector: spec.nodeSelector
      terminationGracePeriodSeconds: spec.terminationGracePeriodSeconds
      tolerations: spec.tolerations
      topologySpreadConstraints: spec.topologySpreadConstraints
    addedLabels:
      app.kubernetes.io/instance: $name
      app.kubernetes.io/managed-by: prometheus-operator
      app.kubernetes.io/name: prometheus
      operator.prometheus.io/name: $name
      prometheus: $name
    generatedLabels: [app.kubernetes.io/version, operator.prometheus.io/shard]
  - group: monitoring.coreos.com
    kind: PrometheusAgent
    size: spec.replicas
    shards: spec.shards
    labels: spec.podMetadata.labels
    podFields: *prometheus-operator
    addedLabels:
      app.kubernetes.io/instance: $name
      app.kubernetes.io/managed-by: prometheus-operator
      app.kubernetes.io/name: prometheus-agent
      operator.prometheus.io/name: $name
    generatedLabels: [app.kubernetes.io/version, operator.prometheus.io/shard]
  - group: monitoring.coreos.com
    kind: Alertmanager
    size: spec.replicas
    labels: spec.podMetadata.labels
    podFields: *prometheus-operator
    addedLabels:
      alertmanager: $name
      app.kubernetes.io/instance: $name
      app.kubernetes.io/managed-by: prometheus-operator
      app.kubernetes.io/name: alertmanager
    generatedLabels: [app.kubernetes.io/version]
  - group: monitoring.coreos.com
    kind: ThanosRuler
    size: spec.replicas
    labels: spec.podMetadata.labels
    podFields: *prometheus-operator
    addedLabels:
      app.kubernetes.io/instance: $name
      app.kubernetes.io/managed-by: prometheus-operator
      app.kubernetes.io/name: thanos-ruler
      thanos-ruler: $name
    generatedLabels: [app.kubernetes.io/version]
  - group: postgresql.cnpg.io
    kind: Cluster
    size: spec.instances
    labels: spec.inheritedMetadata.labels
    ownBudget: spec.enablePDB
    podFields:
      annotations: spec.inheritedMetadata.annotations
      nodeSelector: spec.affinity.nodeSelector
      tolerations: spec.affinity.tolerations
      topologySpreadConstraints: spec.topologySpreadConstraints
    addedLabels:
      app.kubernetes.io/component: database
      app.kubernetes.io/instance: $name
      app.kubernetes.io/managed-by: cloudnative-pg
      app.kubernetes.io/name: postgresql
      cnpg.io/cluster: $name
      cnpg.io/podRole: instance
    generatedLabels: [app.kubernetes.io/version, cnpg.io/instanceName, cnpg.io/instanceRole, role]
trusted:
  schedulers: [gke.io/optimize-utilization-scheduler]
  admission:
    - "*.drainable.io"
    # What these two do follows from the operator's state.
    - virt-launcher-eviction-interceptor.kubevirt.io
    - strimzi-drain-cleaner.strimzi.io
operatorStates:
  - pods: &longhorn {selector: {matchLabels: {longhorn.io/component: instance-manager}}}
    group: longhorn.io
    kind: Replica
    node: spec.nodeID
    when: {spec.healthyAt: ["?*"], spec.failedAt: [""]}
    lastOf: spec.volumeName
    unless:
      kind: Setting
      name: node-drain-policy
      when: {value: [always-allow, "block-for-eviction*", allow-if-replica-is-stopped]}
    effect: keepsBudgetShut
    cause: &last-replica the node has the last healthy replica of the volume {spec.volumeName}
    fix: &another-replica >-
      raise the volume's numberOfReplicas, or set Longhorn's node-drain-policy to
      block-for-eviction-if-contains-last-replica
  - pods: *longhorn
    group: longhorn.io
    kind: Replica
    node: spec.nodeID
    when: &serving {spec.healthyAt: ["?*"], spec.failedAt: [""], status.currentState: [running]}
    lastOf: spec.volumeName
    unless: {kind: Setting, name: node-drain-policy, when: {value: [always-allow, "block-for-eviction*"]}}
    effect: keepsBudgetShut
    cause: *last-replica
    fix: *another-replica
  - pods: *longhorn
    group: longhorn.io
    kind: Replica
    node: spec.nodeID
    when: *serving
    lastOf: spec.volumeName
    onlyIf: {kind: Setting, name: node-drain-policy, when: {value: [always-allow]}}
    effect: outage
    cause: *last-replica
    fix: *another-replica
  - pods: *longhorn
    group: longhorn.io
    kind: Replica
    node: spec.nodeID
    when: {spec.volumeName: ["?*"]}
    onlyIf: {kind: Setting, name: node-drain-policy, when: {value: [block-for-eviction]}}
    effect: unknown
    cause: Longhorn first has to rebuild the replica of {spec.volumeName} on a node that has none
    fix: >-
      check that each volume has such a node with space, or set node-drain-policy to
      block-for-eviction-if-contains-last-replica
  - pods: &machines {owners: [kubevirt.io/VirtualMachineInstance]}
    group: kubevirt.io
    kind: VirtualMachineInstance
    when: {spec.evictionStrategy: [LiveMigrate], status.conditions.LiveMigratable.status: ["False"]}
    effect: refusesEviction
    cause: &immovable the virtual machine must migrate, and cannot ({status.conditions.LiveMigratable.reason})
    fix: &movable give it ReadWriteMany volumes and a network that can move, or stop it before the drain
  # A machine has a budget only if it must migrate, which the whole cluster's setting can say too.
  - pods: *machines
    group: kubevirt.io
    kind: VirtualMachineInstance
    when: {status.conditions.LiveMigratable.status: ["False"]}
    effect: keepsBudgetShut
    cause: *immovable
    fix: *movable
  - pods: *machines
    group: kubevirt.io
    kind: VirtualMachineInstance
    when: {spec.evictionStrategy: ["LiveMigrate*"], status.conditions.LiveMigratable.status: ["True"]}
    effect: migrates
  - pods: *machines
    group: kubevirt.io
    kind: VirtualMachineInstance
    when: {spec.evictionStrategy: [External]}
    effect: unknown
    cause: the virtual machine leaves its eviction to another controller
    fix: check that the controller which watches its evacuationNodeName is running
  - pods: {selector: {matchExpressions: [{key: app, operator: In, values: [rook-ceph-osd, rook-ceph-mon]}]}}
    group: ceph.rook.io
    kind: CephCluster
    when: {status.ceph.details.PG_DEGRADED.severity: ["?*"]}
    effect: keepsBudgetShut
    cause: Ceph has degraded placement groups
    fix: &healthy-ceph wait until `ceph status` shows all placement groups as active+clean
  - pods: {selector: {matchExpressions: [{key: app, operator: In, values: [rook-ceph-osd, rook-ceph-mon]}]}}
    group: ceph.rook.io
    kind: CephCluster
    when: {status.ceph.health: [HEALTH_ERR, ""]}
    effect: keepsBudgetShut
    cause: Ceph is not healthy
    fix: *healthy-ceph
  - pods: {selector: {matchLabels: {common.k8s.elastic.co/type: elasticsearch}}}
    group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    when: {status.health: [yellow, red, unknown, ""]}
    effect: keepsBudgetShut
    cause: the health of Elasticsearch {name} is not green
    fix: get its shards assigned first
# Budgets that an operator holds shut on purpose, and opens when it is safe.
overrides:
  - match: {kinds: [PodDisruptionBudget], owners: [postgresql.cnpg.io/Cluster]}
    rules: &blocks-on-purpose
      pdb-allows-no-disruption: note
      pdb-too-tight: note
      pdb-overlap: note
      pdb-unscalable-pods: note
    operator: CloudNativePG
    reason: CloudNativePG moves the primary off a cordoned node, which frees the pod.
  - match: {kinds: [PodDisruptionBudget], owners: [ceph.rook.io/CephCluster]}
    rules: *blocks-on-purpose
    operator: Rook
    reason: Rook lets the OSDs of one failure domain go together, and the next once Ceph is healthy.
  # Rook gives this one no owner.
  - match: {kinds: [PodDisruptionBudget], names: [rook-ceph-mon-pdb]}
    rules: *blocks-on-purpose
    operator: Rook
    reason: Rook shuts this budget while a monitor is down, to keep the quorum.
  # Longhorn gives these budgets neither an owner nor a label.
  - match: {kinds: [PodDisruptionBudget], names: ["instance-manager-*"]}
    rules: *blocks-on-purpose
    operator: Longhorn
    reason: Longhorn deletes the budget once the node's volumes are safe elsewhere.
  - match: {kinds: [PodDisruptionBudget], owners: [kubevirt.io/VirtualMachineInstance]}
    rules: *blocks-on-purpose
    operator: KubeVirt
    reason: KubeVirt answers the eviction by migrating the virtual machine.
  - match:
      kinds: [PodDisruptionBudget]
      selector: {matchExpressions: [{key: strimzi.io/cluster, operator: Exists}]}
    rules: *blocks-on-purpose
    operator: Strimzi
    reason: Strimzi's Drain Cleaner answers the eviction by rolling the pod itself.
  - match: {kinds: [PodDisruptionBudget], namespaces: ["openshift-*"], names: ["*-guard-pdb"]}
    rules: *blocks-on-purpose
    operator: OpenShift
    reason: OpenShift's guard budgets hold a node until the other control-plane nodes are healthy.
  - match: {kinds: [PodDisruptionBudget], owners: [elasticsearch.k8s.elastic.co/Elasticsearch]}
    rules: *blocks-on-purpose
    operator: ECK
    reason: ECK allows an eviction again once the cluster's health is green.
  # Pods that an operator ties to their node on purpose, or moves in a way of its own.
  - match:
      selector:
        matchExpressions:
          - key: app
            operator: In
            values: [rook-ceph-osd, rook-ceph-mon, rook-ceph-crashcollector, rook-ceph-exporter]
    rules: {pinned-to-node: note, local-storage: note}
    operator: Rook
    reason: Rook keeps this pod with its node's disks, and starts it again when the node returns.
  - match: {kinds: [Pod], selector: {matchLabels: {longhorn.io/component: instance-manager}}}
    operator: Longhorn
  - match: {kinds: [Pod], owners: [kubevirt.io/VirtualMachineInstance]}
    operator: KubeVirt
  - match: {kinds: [Pod], owners: [core.strimzi.io/StrimziPodSet]}
    operator: Strimzi
  # The manifest from which OpenShift stamps out its guard pods does not show that they are pinned.
  - match:
      kinds: [Pod]
      selector: {matchLabels: {app: guard}}
      annotationKeys: [target.workload.openshift.io/management]
    rules: {operator-tolerates-cordon: note, tolerates-cordon: note, unbounded-toleration: note}
    operator: OpenShift
    reason: OpenShift sets nodeName on a guard pod when it creates it.
  # etcd and ZooKeeper stop serving without a majority.
  - match:
      kinds: [StatefulSet]
      selector: {matchExpressions: [{key: app, operator: In, values: &quorums [etcd, zookeeper, zk]}]}
    needsMajority: true
  - match:
      kinds: [StatefulSet]
      selector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: *quorums}]}
    needsMajority: true
  - match: {kinds: [StatefulSet], names: [etcd, "*-etcd", zookeeper, "*-zookeeper"]}
    needsMajority: true
  - match: {kinds: [Pod], owners: [core.strimzi.io/StrimziPodSet], names: ["*-zookeeper-*"]}
    needsMajority: true
