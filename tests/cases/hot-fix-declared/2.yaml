apiVersion: v1
kind: Namespace
metadata: {name: case-hot-fix-declared}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: case-hot-fix-declared}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        image: registry.example/web:fix
        env:
        - {name: DEBUG, value: '1'}
