# The service. Build the image from the Dockerfile, push it, and put its name below.
#
# Make its Secret before its first start, so that the key is never on the database's volume:
#
#   kubectl -n kubeplan create secret generic kubeplan \
#     --from-literal key="$(openssl rand -base64 32)" \
#     --from-literal admin-token="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: kubeplan
  namespace: kubeplan
data:
  config.toml: |
    [limits]
    # Shorter than the pod's terminationGracePeriodSeconds.
    shutdown_grace = "45s"
---
apiVersion: v1
kind: Service
metadata:
  name: kubeplan
  namespace: kubeplan
spec:
  selector:
    app.kubernetes.io/name: kubeplan
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kubeplan
  namespace: kubeplan
spec:
  # One process owns the database.
  replicas: 1
  serviceName: kubeplan
  selector:
    matchLabels:
      app.kubernetes.io/name: kubeplan
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubeplan
    spec:
      serviceAccountName: kubeplan
      # The Service's name would otherwise become variables that begin with KUBEPLAN_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kubeplan
          image: kubeplan:0.2.0
          env:
            - name: KUBEPLAN_CONFIG
              value: /etc/kubeplan/config.toml
            - name: KUBEPLAN_KEY
              valueFrom:
                secretKeyRef: {name: kubeplan, key: key}
            - name: KUBEPLAN_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: kubeplan, key: admin-token}
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/kubeplan, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: kubeplan}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
