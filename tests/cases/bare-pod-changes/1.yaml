apiVersion: v1
kind: Namespace
metadata: {name: case-bare-pod-changes}
