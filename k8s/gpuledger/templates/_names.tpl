{{/* Short enough for a StatefulSet's pods and a Job's label, with any component's name after it. */}}
{{- define "gpuledger.name" -}}
{{- ternary .Release.Name (printf "%s-gpuledger" .Release.Name) (contains "gpuledger" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* For what has no namespace, so that two releases do not collide. */}}
{{- define "gpuledger.clusterWideName" -}}
{{- $name := include "gpuledger.name" . -}}
{{- ternary $name (printf "%s-%s" .Release.Namespace $name) (eq $name .Release.Namespace) -}}
{{- end }}

{{- define "gpuledger.releaseLabels" -}}
app.kubernetes.io/name: gpuledger
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* This and the next two take (list $ COMPONENT). */}}
{{- define "gpuledger.selector" -}}
{{ include "gpuledger.releaseLabels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "gpuledger.labels" -}}
{{ include "gpuledger.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "gpuledger.metadata" -}}
name: {{ include "gpuledger.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "gpuledger.labels" . | nindent 2 }}
{{- end }}

{{- define "gpuledger.trialKafka" -}}
{{- if not .Values.kafka.brokers }}true{{ end -}}
{{- end }}

{{- define "gpuledger.trialClickHouse" -}}
{{- if and .Values.pipeline.enabled (not .Values.clickhouse.url) }}true{{ end -}}
{{- end }}

{{- define "gpuledger.console" -}}
{{- if and .Values.pipeline.enabled .Values.console.enabled }}true{{ end -}}
{{- end }}
