# Lets tailnet machines reach a range of addresses through the cluster. The second replica is a standby.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: services
spec:
  replicas: 2
  hostnamePrefix: services
  tags: [tag:k8s]
  subnetRouter:
    advertiseRoutes: [10.96.0.0/16]
