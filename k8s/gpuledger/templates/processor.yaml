{{- define "gpuledger.part.rules" -}}
{{- if .Values.rules -}}
env:
  - {name: GPULEDGER_RULES, value: /etc/gpuledger/files/rules.yaml}
{{- end }}
{{- end }}

{{- if .Values.pipeline.enabled -}}
{{ include "gpuledger.deployment" (dict "root" . "component" "processor" "command" "process" "parts" (list "kafka" "billing" "rules")) }}
{{- if or .Values.prices .Values.owners .Values.rules }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gpuledger.metadata" (list . "files") | nindent 2 }}
# As bytes, so that a spreadsheet's file arrives as it was saved.
binaryData:
  {{- range $file, $content := dict "prices.csv" .Values.prices "owners.csv" .Values.owners "rules.yaml" .Values.rules }}
  {{- if $content }}
  {{ $file }}: {{ b64enc $content | quote }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
