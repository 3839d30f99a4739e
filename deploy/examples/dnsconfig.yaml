# Deploys the nameserver. Cluster DNS must then forward ts.net to its address.
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata:
  name: ts-dns
spec:
  nameserver:
    service:
      # Optional: a free address in your Service range, so that you know it in advance.
      clusterIP: 10.96.0.53
