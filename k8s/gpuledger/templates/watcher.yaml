{{- $us := list . "watcher" }}
{{- $role := print (include "gpuledger.clusterWideName" .) "-watcher" -}}
{{ include "gpuledger.deployment" (dict "root" . "component" "watcher" "command" "watch" "api" true "parts" (list "cluster" "kafka")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "gpuledger.labels" $us | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [events, namespaces, nodes, pods], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
  {{- range $group, $resources := .Values.watcher.ownerResources }}
  - {apiGroups: [{{ $group }}], resources: {{ toJson $resources }}, verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "gpuledger.labels" $us | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {{ include "gpuledger.subject" $us }}
  {{- if .Values.doctor.node }}{{/* it checks these very permissions */}}
  - {{ include "gpuledger.subject" (list . "doctor") }}
  {{- end }}
