apiVersion: v1
kind: Namespace
metadata: {name: case-custom-list-keys}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.custom-list-keys.cases.example}
spec:
  group: custom-list-keys.cases.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              targets:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name, zone]
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    zone: {type: string, default: a}
                    weight: {type: integer}
              note: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: custom-list-keys.cases.example/v1
kind: Widget
metadata: {name: one, namespace: case-custom-list-keys}
spec:
  targets:
  - {name: x, weight: 1}
  - {name: x, zone: b, weight: 1}
