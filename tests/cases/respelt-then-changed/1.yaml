apiVersion: v1
kind: Namespace
metadata: {name: case-respelt-then-changed}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.respelt-then-changed.cases.example}
spec:
  group: respelt-then-changed.cases.example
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
              every: {type: string}
              memory: {type: string}
              note: {type: string}
              steps:
                type: array
                items:
                  type: object
                  properties:
                    wait: {type: string}
                    name: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: respelt-then-changed.cases.example/v1
kind: Widget
metadata: {name: one, namespace: case-respelt-then-changed}
spec:
  every: 90s
  memory: 0.5Gi
  note: a
  steps:
  - {name: a, wait: 1h}
