{{- define "drainable.handOverRules" -}}
- {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
# What can rule a hand-over out.
- {apiGroups: [""], resources: [services, persistentvolumeclaims, replicationcontrollers], verbs: [list]}
- {apiGroups: [apps], resources: [replicasets, daemonsets, statefulsets], verbs: [list]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
# An admission policy holds `patch` to the marks.
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}

{{/* Takes a field of a pod's metadata, and the keys in it that may change. */}}
{{- define "drainable.changesOnly" -}}
[[object, oldObject], [oldObject, object]].all(pair,
pair[0].metadata.?{{ .field }}.orValue({}).all(key, key in {{ toJson .keys }} ||
pair[0].metadata.?{{ .field }}[?key] == pair[1].metadata.?{{ .field }}[?key]))
{{- end }}
