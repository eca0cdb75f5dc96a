apiVersion: v1
kind: Namespace
metadata: {name: case-service-kinds-switch}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: case-service-kinds-switch}
spec:
  clusterIP: None
  ports:
  - {port: 80}
