apiVersion: v1
kind: Namespace
metadata:
  name: case-statefulset-scaled-down
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  namespace: case-statefulset-scaled-down
spec:
  serviceName: store
  replicas: 2
  ordinals: {start: 5}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: main
          image: registry.example/web:1
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
