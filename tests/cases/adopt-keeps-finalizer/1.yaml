apiVersion: v1
kind: Namespace
metadata:
  name: case-adopt-keeps-finalizer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: case-adopt-keeps-finalizer
data: {a: "1"}
