# Lets every Pod reach the tailnet machine "ledger", by its MagicDNS name or by this Service's.
apiVersion: v1
kind: Service
metadata:
  name: ledger
  annotations:
    tailscale.com/tailnet-fqdn: ledger.lab.ts.net # the machine's full name on your tailnet
spec:
  type: ExternalName
  externalName: pending.invalid # the operator replaces this
