{{- with .Values.doctor.node }}
{{- $parts := list "cluster" "kafka" "node" }}
{{- if $.Values.pipeline.enabled }}{{ $parts = append $parts "reader" }}{{ end }}
{{ include "gpuledger.account" (list $ "doctor") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "gpuledger.name" $ }}-doctor-{{ $.Release.Revision }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gpuledger.labels" (list $ "doctor") | nindent 4 }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    {{- include "gpuledger.pod" (dict "root" $ "component" "doctor" "like" "agent" "command" "doctor" "node" .
          "onNode" true "once" true "api" true "parts" $parts) | nindent 4 }}
{{- end }}
