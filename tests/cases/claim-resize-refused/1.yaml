apiVersion: v1
kind: Namespace
metadata:
  name: case-claim-resize-refused
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: case-claim-resize-refused
provisioner: kubernetes.io/no-provisioner
allowVolumeExpansion: false
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: case-claim-resize-refused
spec:
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: case-claim-resize-refused
  hostPath: {path: /srv/case-claim-resize-refused}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: case-claim-resize-refused
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: case-claim-resize-refused
  resources:
    requests: {storage: 2Gi}
