{{- $keys := list }}
{{- if include "gpuledger.trialClickHouse" . }}{{ $keys = list "gpuledger" "gpuledger_reader" }}{{ end }}
{{- if include "gpuledger.console" . }}
  {{- if .Values.openshift.enabled }}{{ $keys = append $keys "cookie-secret" }}
  {{- else if not .Values.console.tokenSecret }}{{ $keys = append $keys "console-token" }}
  {{- end }}
{{- end }}
{{- if $keys }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (print (include "gpuledger.name" .) "-generated")).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {{- include "gpuledger.metadata" (list . "generated") | nindent 2 }}
data:
  {{- range $keys }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
