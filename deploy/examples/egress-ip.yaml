# Lets every Pod reach one tailnet address, under this Service's name.
apiVersion: v1
kind: Service
metadata:
  name: database
  annotations:
    tailscale.com/tailnet-ip: 100.64.0.1 # a machine, or an address behind a subnet router
spec:
  type: ExternalName
  externalName: pending.invalid # the operator replaces this
