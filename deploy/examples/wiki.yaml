# A stand-in application for trying the other examples in the lab.
# On your own cluster, use your application instead.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wiki
spec:
  selector:
    matchLabels: {app: wiki}
  template:
    metadata:
      labels: {app: wiki}
    spec:
      containers:
        - name: wiki
          image: lab.test/probe:1
          ports:
            - {name: http, containerPort: 8080}
