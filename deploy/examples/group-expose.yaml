# Puts a Service's TCP and UDP ports on the tailnet, through the group in group-ingress.yaml.
apiVersion: v1
kind: Service
metadata:
  name: database
  annotations:
    tailscale.com/proxy-group: inbound
    tailscale.com/hostname: database
    tailscale.com/tags: tag:k8s # of the Tailscale Service
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  allocateLoadBalancerNodePorts: false
  ipFamilyPolicy: PreferDualStack
  selector: {app: wiki}
  ports:
    - {name: sql, port: 5432}
    - {name: echo, port: 7, protocol: UDP}
