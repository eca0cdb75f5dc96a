apiVersion: v1
kind: Namespace
metadata: {name: case-custom-resource-scaled}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.custom-resource-scaled.cases.example}
spec:
  group: custom-resource-scaled.cases.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer}
              note: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: custom-resource-scaled.cases.example/v1
kind: Widget
metadata: {name: one, namespace: case-custom-resource-scaled}
spec: {size: 2, note: b}
