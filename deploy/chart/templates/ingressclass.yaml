{{- if .Values.ingressClass.enabled }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote .Values.ingressClass.name }}
  labels: {{- include "tailbridge.labels" . | nindent 4 }}
spec:
  controller: tailscale.com/ts-ingress
{{- end }}
