# Lets peers connect directly to the proxies that use this class. Open these UDP ports on the nodes.
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: direct
spec:
  staticEndpoints:
    nodePort:
      ports:
        - {port: 31600, endPort: 31619} # one for each replica
      selector: {kubernetes.io/os: linux} # the nodes that peers can reach
      addressSource: ExternalIP # or InternalIP, or Annotation
