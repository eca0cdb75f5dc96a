apiVersion: v1
kind: Namespace
metadata: {name: case-null-in-string-map}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: case-null-in-string-map, annotations: null}
data: {}
binaryData: {b: MQ==}
