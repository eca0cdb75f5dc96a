apiVersion: v1
kind: Namespace
metadata: {name: case-adopt-from-applier}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: case-adopt-from-applier}
stringData: {c: CANARY-c}
