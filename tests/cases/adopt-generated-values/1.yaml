apiVersion: v1
kind: Namespace
metadata: {name: case-adopt-generated-values}
---
apiVersion: batch/v1
kind: Job
metadata: {name: task, namespace: case-adopt-generated-values}
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - {name: main, image: 'registry.example/web:1'}
      restartPolicy: Never
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: case-adopt-generated-values}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: case-adopt-generated-values}
spec:
  type: NodePort
  ports:
  - {port: 80}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: case-adopt-generated-values}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - {name: main, image: 'registry.example/web:1'}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store, namespace: case-adopt-generated-values}
spec:
  serviceName: store
  volumeClaimTemplates:
  - metadata: {name: d}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 1Gi}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - {name: main, image: 'registry.example/web:1'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: case-adopt-generated-values}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - {name: main, image: 'registry.example/web:1'}
