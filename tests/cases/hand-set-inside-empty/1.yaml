apiVersion: v1
kind: Namespace
metadata: {name: case-hand-set-inside-empty}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: case-hand-set-inside-empty}
spec:
  paused: false
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        image: registry.example/web:1
        resources: {}
