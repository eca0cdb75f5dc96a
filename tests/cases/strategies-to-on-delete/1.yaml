apiVersion: v1
kind: Namespace
metadata: {name: case-strategies-to-on-delete}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: a, namespace: case-strategies-to-on-delete}
spec:
  serviceName: a
  replicas: 0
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
kind: DaemonSet
metadata: {name: b, namespace: case-strategies-to-on-delete}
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
apiVersion: batch/v1
kind: CronJob
metadata: {name: c, namespace: case-strategies-to-on-delete}
spec:
  schedule: 0 0 1 1 *
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - {name: main, image: 'registry.example/web:1'}
          restartPolicy: Never
          serviceAccountName: x
