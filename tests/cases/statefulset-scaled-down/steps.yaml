- submit: 1.yaml
- {submit: 2.yaml, changes: {StatefulSet/store: update}}
- check: kubectl -n case-statefulset-scaled-down get pvc data-store-0 data-store-1
- {submit: retained.yaml, changes: {StatefulSet/store: update}, apply: false}
- {submit: shifted.yaml, requires: [delete-data], says: [data-store-0 to data-store-1], apply: false}
- submit: 1.yaml
  changes: {StatefulSet/store: update}
  fields: {StatefulSet/store: [.spec.replicas]}
  requires: [delete-data]
  says: [data-store-1]
- check: test "$(kubectl -n case-statefulset-scaled-down get pvc -o name)" = persistentvolumeclaim/data-store-0
