# Serves https://wiki.<your tailnet>.ts.net to the tailnet, with a certificate that browsers trust.
apiVersion: v1
kind: Service
metadata:
  name: wiki
spec:
  selector: {app: wiki}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: wiki
  annotations:
    tailscale.com/http-redirect: "true" # port 80 redirects to HTTPS
    tailscale.com/funnel: "false" # "true" serves the whole internet too
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [wiki]
  defaultBackend:
    service:
      name: wiki
      port: {name: http}
  rules:
    - http:
        paths:
          - path: /admin
            pathType: Prefix
            backend:
              service:
                name: wiki
                port: {number: 443} # reached by HTTPS
