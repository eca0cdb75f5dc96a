apiVersion: v1
kind: Namespace
metadata: {name: case-service-kinds-switch}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: case-service-kinds-switch}
spec:
  type: NodePort
  ports:
  - {port: 80, nodePort: 30191}
