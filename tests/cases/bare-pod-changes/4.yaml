apiVersion: v1
kind: Namespace
metadata: {name: case-bare-pod-changes}
---
apiVersion: v1
kind: Pod
metadata: {name: tool, namespace: case-bare-pod-changes}
spec:
  containers:
  - name: main
    image: registry.example/web:2
    env:
    - {name: A, value: '1'}
