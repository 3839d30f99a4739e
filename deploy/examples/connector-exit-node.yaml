# Lets tailnet machines send their internet traffic out through the cluster.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: way-out
spec:
  hostname: way-out
  exitNode: true
