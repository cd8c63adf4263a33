{{- define "gpuledger.part.oauthProxy" -}}
{{- $name := include "gpuledger.name" . -}}
env:
  - {name: GPULEDGER_LISTEN, value: "127.0.0.1:8480"}
  - {name: GPULEDGER_BEHIND_PROXY, value: "true"}
sidecars:
  - name: oauth-proxy
    image: {{ .Values.openshift.oauthProxyImage | quote }}
    args:
      - --provider=openshift
      - --https-address=:8443
      - --http-address=
      - --upstream=http://127.0.0.1:8480
      - --tls-cert=/etc/proxy/tls/tls.crt
      - --tls-key=/etc/proxy/tls/tls.key
      - --cookie-secret-file=/etc/proxy/cookie/secret
      - --openshift-service-account={{ $name }}-console
      - {{ dict "namespace" .Release.Namespace "resource" "services" "resourceName" (print $name "-console") "verb" "get"
           | toJson | print "--openshift-sar=" | quote }}
    ports:
      - {name: console, containerPort: 8443}
    readinessProbe: {httpGet: {path: /oauth/healthz, port: console, scheme: HTTPS}}
    resources:
      requests: {cpu: 10m, memory: 32Mi}
    securityContext: {{- include "gpuledger.restricted" . | nindent 6 }}
      readOnlyRootFilesystem: true
    volumeMounts:
      - {name: proxy-tls, mountPath: /etc/proxy/tls, readOnly: true}
      - {name: proxy-cookie, mountPath: /etc/proxy/cookie, readOnly: true}
volumes:
  - name: proxy-tls
    secret: {secretName: {{ $name }}-console-tls}
  - name: proxy-cookie
    secret: {secretName: {{ $name }}-generated, items: [{key: cookie-secret, path: secret}]}
{{- end }}

{{- if .Values.openshift.enabled }}
{{- $name := include "gpuledger.name" . }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ include "gpuledger.clusterWideName" . }}-agent
  labels: {{- include "gpuledger.labels" (list . "agent") | nindent 4 }}
users:
  - system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-agent
  {{- if .Values.doctor.node }}
  - system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-doctor
  {{- end }}
allowPrivilegedContainer: true
allowPrivilegeEscalation: true
allowHostDirVolumePlugin: true
allowHostPID: true
allowHostIPC: false
allowHostNetwork: false
allowHostPorts: false
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
volumes: [emptyDir, hostPath, projected, secret]
{{- if or (include "gpuledger.trialKafka" .) (include "gpuledger.trialClickHouse" .) }}
---
# The trial's servers run as their images' own users.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "gpuledger.metadata" (list . "trial") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:nonroot-v2"}
subjects:
  - {{ include "gpuledger.subject" (list . "kafka") }}
  - {{ include "gpuledger.subject" (list . "clickhouse") }}
{{- end }}
{{- if include "gpuledger.console" . }}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {{- include "gpuledger.metadata" (list . "console") | nindent 2 }}
spec:
  {{- with .Values.openshift.routeHost }}
  host: {{ quote . }}
  {{- end }}
  to: {kind: Service, name: {{ $name }}-console}
  port: {targetPort: console}
  tls: {termination: reencrypt, insecureEdgeTerminationPolicy: Redirect}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
# The platform's Prometheus looks only in namespaces with this label.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels: {openshift.io/cluster-monitoring: "true"}
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "gpuledger.metadata" (list . "metrics") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [endpoints, pods, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "gpuledger.metadata" (list . "metrics") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-metrics}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: openshift-monitoring}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuledger.clusterWideName" . }}-dashboard
  namespace: openshift-config-managed
  labels: {{- include "gpuledger.labels" (list . "dashboards") | nindent 4 }}
    console.openshift.io/dashboard: "true"
data: {{- (.Files.Glob "files/openshift-dashboard.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
