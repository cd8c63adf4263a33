{{/* One server with one disk. It takes a dict: root, component, user and port. */}}
{{- define "gpuledger.trialServer" }}
{{- $us := list .root .component }}
{{- $own := get .root.Values.trial .component }}
{{- $name := print (include "gpuledger.name" .root) "-" .component }}
{{- $part := include (print "gpuledger.part.trial." .component) .root | fromYaml }}
---
{{ include "gpuledger.account" $us }}
---
apiVersion: v1
kind: Service
metadata: {{- include "gpuledger.metadata" $us | nindent 2 }}
spec:
  selector: {{- include "gpuledger.selector" $us | nindent 4 }}
  ports:
    - {name: {{ .component }}, port: {{ .port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "gpuledger.metadata" $us | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "gpuledger.selector" $us | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpuledger.selector" $us | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {runAsUser: {{ .user }}, runAsGroup: {{ .user }}, fsGroup: {{ .user }}, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: {{ .component }}
          image: {{ quote $own.image }}
          env: {{- toYaml $part.env | nindent 12 }}
          ports: [{containerPort: {{ .port }}}]
          readinessProbe: {{ toJson $part.probe }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{- include "gpuledger.restricted" . | nindent 12 }}
          volumeMounts: {{- toYaml $part.mounts | nindent 12 }}
      {{- with $part.volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .root.Values.trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $own.storage }}}
{{- end }}

{{- define "gpuledger.part.trial.kafka" -}}
env:
  - {name: CLUSTER_ID, value: Z3B1bGVkZ2VyLXRyaWFsMQ}
  - {name: KAFKA_NODE_ID, value: "1"}
  - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
  - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093"}
  - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://{{ include "gpuledger.name" . }}-kafka.{{ .Release.Namespace }}.svc:9092"}
  - {name: KAFKA_LISTENER_SECURITY_PROTOCOL_MAP, value: "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"}
  - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
  - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@127.0.0.1:9093"}
  - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
  - {name: KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS, value: "1"}
  - {name: KAFKA_AUTO_CREATE_TOPICS_ENABLE, value: "false"}
  # One level down, since Kafka refuses a folder that has lost+found in it.
  - {name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data/log}
  - {name: KAFKA_HEAP_OPTS, value: -Xmx512m}
probe: {tcpSocket: {port: 9092}, periodSeconds: 5}
mounts:
  - {name: data, mountPath: /var/lib/kafka/data}
{{- end }}

{{- define "gpuledger.part.trial.clickhouse" -}}
env:
  - name: WRITER_PASSWORD
    valueFrom: {secretKeyRef: {{ include "gpuledger.generated" (list . "gpuledger") }}}
  - name: READER_PASSWORD
    valueFrom: {secretKeyRef: {{ include "gpuledger.generated" (list . "gpuledger_reader") }}}
probe: {httpGet: {path: /ping, port: 8123}, periodSeconds: 5}
mounts:
  - {name: data, mountPath: /var/lib/clickhouse}
  - {name: users, mountPath: /etc/clickhouse-server/users.d/gpuledger.xml, subPath: clickhouse-users.xml}
volumes:
  - name: users
    configMap: {name: {{ include "gpuledger.name" . }}-clickhouse}
{{- end }}

{{- if include "gpuledger.trialKafka" . }}
{{- include "gpuledger.trialServer" (dict "root" . "component" "kafka" "user" 1000 "port" 9092) }}
{{- end }}
{{- if include "gpuledger.trialClickHouse" . }}
{{- include "gpuledger.trialServer" (dict "root" . "component" "clickhouse" "user" 101 "port" 8123) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gpuledger.metadata" (list . "clickhouse") | nindent 2 }}
data: {{- (.Files.Glob "files/clickhouse-users.xml").AsConfig | nindent 2 }}
{{- end }}
