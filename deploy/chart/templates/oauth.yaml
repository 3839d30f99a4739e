{{- if and (eq (include "tailbridge.credentials" .) "secret") (.Values.oauth).clientId }}
apiVersion: v1
kind: Secret
metadata:
  name: operator-oauth
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tailbridge.labels" . | nindent 4 }}
data:
  client_id: {{ .Values.oauth.clientId | trim | b64enc | quote }}
  client_secret: {{ .Values.oauth.clientSecret | default "" | trim | b64enc | quote }}
{{- end }}
