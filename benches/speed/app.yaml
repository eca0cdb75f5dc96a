---
apiVersion: v1
kind: ServiceAccount
metadata: {name: $APP, namespace: $NAMESPACE, labels: {app: $APP}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: $APP, namespace: $NAMESPACE, labels: {app: $APP}}
data:
  LOG_LEVEL: info
  settings.ini: |
    listen = 0.0.0.0:8080
    workers = 4
    peer = http://$APP.$NAMESPACE.svc
---
apiVersion: v1
kind: Secret
metadata: {name: $APP, namespace: $NAMESPACE, labels: {app: $APP}}
data: {token: b25seS1mb3ItdGhlLWJlbmNobWFyaw==}
---
apiVersion: v1
kind: Service
metadata: {name: $APP, namespace: $NAMESPACE, labels: {app: $APP}}
spec:
  selector: {app: $APP}
  ports:
  - {name: web, port: 80, targetPort: web, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: $APP, namespace: $NAMESPACE, labels: {app: $APP}}
spec:
  replicas: 2
  selector: {matchLabels: {app: $APP}}
  template:
    metadata: {labels: {app: $APP}}
    spec:
      serviceAccountName: $APP
      volumes:
      - {name: settings, configMap: {name: $APP}}
      containers:
      - name: server
        image: images.example.com/$APP:$TAG
        ports: [{name: web, containerPort: 8080, protocol: TCP}]
        volumeMounts: [{name: settings, mountPath: /etc/server}]
        readinessProbe: {httpGet: {path: /ready, port: web}}
        env:
        - {name: STAGE, value: production}
        - name: TOKEN
          valueFrom: {secretKeyRef: {name: $APP, key: token}}
        resources:
          requests: {cpu: 250m, memory: 64Mi}
          limits: {memory: 192Mi}
