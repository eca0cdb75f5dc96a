apiVersion: v1
kind: Secret
metadata:
  name: a
  labels: &labels {app: a}
  annotations: {<<: *labels, helm.sh/hook: pre-install, kubeplan/wave: "1"}
stringData:
  text: |
    two
    lines
---
apiVersion: v1
kind: ServiceList
items:
- metadata: {name: b, namespace: c}
  spec: {ports: [{port: 0x50}], clusterIP: ~}
