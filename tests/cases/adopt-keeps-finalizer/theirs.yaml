apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: case-adopt-keeps-finalizer
  finalizers: [cases.example/backup]
  ownerReferences:
    - {apiVersion: v1, kind: ConfigMap, name: owner, uid: OWNER_UID}
data: {a: "1", b: "2"}
