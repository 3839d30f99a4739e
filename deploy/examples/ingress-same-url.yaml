# Serves https://wiki.<your tailnet>.ts.net to the tailnet and to Pods alike.
# Pods need the nameserver: see dnsconfig.yaml.
apiVersion: v1
kind: Service
metadata:
  name: wiki
spec:
  selector: {app: wiki}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: wiki
  annotations:
    tailscale.com/experimental-forward-cluster-traffic-via-ingress: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [wiki]
  defaultBackend:
    service:
      name: wiki
      port: {name: http}
