# Like expose.yaml, and the Service's status also shows its tailnet name and address.
apiVersion: v1
kind: Service
metadata:
  name: wiki-lb
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  allocateLoadBalancerNodePorts: false # the proxy needs none, and they would open the nodes
  selector: {app: wiki}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: echo, port: 7, protocol: UDP}
