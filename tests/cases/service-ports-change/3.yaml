apiVersion: v1
kind: Namespace
metadata: {name: case-service-ports-change}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: case-service-ports-change}
spec:
  type: NodePort
  ports:
  - {name: a, port: 80}
  - {name: b, port: 53, protocol: UDP}
