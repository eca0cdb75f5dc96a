apiVersion: v1
kind: Namespace
metadata: {name: case-secret-replaced}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: case-secret-replaced}
type: kubernetes.io/basic-auth
immutable: true
stringData: {password: CANARY-three}
