apiVersion: v1
kind: Namespace
metadata:
  name: case-exported-deployment
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: case-exported-deployment
  annotations:
    deployment.kubernetes.io/revision: "7"
  generation: 7
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: registry.example/web:1
