apiVersion: v1
kind: Namespace
metadata: {name: case-atomic-values-edited}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: case-atomic-values-edited}
spec:
  selector: {app: web}
  ports:
  - {port: 80}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: r, namespace: case-atomic-values-edited}
rules:
- apiGroups: ['']
  resources: [pods]
  verbs: [get]
- apiGroups: ['']
  resources: [services]
  verbs: [get]
