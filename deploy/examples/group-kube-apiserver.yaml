# Serves the Kubernetes API at https://cluster-east.<your tailnet>.ts.net.
# Auth mode needs the chart's apiServerProxyConfig.allowImpersonation: "true".
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: kube-api
spec:
  type: kube-apiserver
  tags: [tag:k8s]
  kubeAPIServer:
    mode: auth
    hostname: cluster-east
