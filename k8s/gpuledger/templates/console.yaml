{{- define "gpuledger.part.console" -}}
{{- $token := .Values.console.tokenSecret | default (include "gpuledger.generated" (list . "console-token") | fromYaml) -}}
env:
  - {name: GPULEDGER_LISTEN, value: "0.0.0.0:8480"}
  {{- include "gpuledger.secretVariable" (list "GPULEDGER_TOKEN" $token) | indent 2 }}
ports:
  - {name: console, containerPort: 8480}
{{- end }}

{{- if include "gpuledger.console" . }}
{{- $us := list . "console" }}
{{- $openshift := .Values.openshift.enabled -}}
{{ include "gpuledger.deployment" (dict "root" . "component" "console" "command" "console" "api" $openshift
     "parts" (list "reader" (ternary "oauthProxy" "console" $openshift))) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "gpuledger.metadata" $us | nindent 2 }}
  {{- if $openshift }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "gpuledger.name" . }}-console-tls
  {{- end }}
spec:
  selector: {{- include "gpuledger.selector" $us | nindent 4 }}
  ports:
    - {name: console, port: {{ ternary 8443 8480 $openshift }}, targetPort: console}
{{- end }}
