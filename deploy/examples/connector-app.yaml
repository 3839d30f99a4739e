# Routes traffic for certain domains through the cluster. The tailnet's policy lists the domains for this tag.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: saas
spec:
  tags: [tag:saas-connector]
  appConnector:
    routes: [203.0.113.0/24] # optional: addresses that are known in advance
