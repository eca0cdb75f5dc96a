apiVersion: v1
kind: Namespace
metadata: {name: case-service-ports-change}
