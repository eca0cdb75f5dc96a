apiVersion: v1
kind: Namespace
metadata: {name: case-adopt-from-applier}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: case-adopt-from-applier}
stringData: {a: CANARY-a}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: case-adopt-from-applier}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - {name: main, image: 'registry.example/web:1'}
