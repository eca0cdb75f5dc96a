apiVersion: v1
kind: Namespace
metadata: {name: case-alternatives-swapped-by-hand}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: case-alternatives-swapped-by-hand}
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
        env:
        - {name: A, value: '1'}
        - {name: B, value: '2'}
        readinessProbe:
          httpGet: {port: 80}
      volumes:
      - name: v
        emptyDir: {}
