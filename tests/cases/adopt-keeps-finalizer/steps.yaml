- run: |
    kubectl create namespace case-adopt-keeps-finalizer
    owner=$(kubectl -n case-adopt-keeps-finalizer create configmap owner -o jsonpath='{.metadata.uid}')
    sed "s/OWNER_UID/$owner/" theirs.yaml | kubectl apply -f -
- submit: 1.yaml
  changes: {Namespace/case-adopt-keeps-finalizer: update, ConfigMap/settings: update}
  fields: {ConfigMap/settings: [.data.b, '.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]']}
  requires: [adopt]
- run: |
    test "$(kubectl -n case-adopt-keeps-finalizer get configmap settings -o jsonpath='{.data} {.metadata.finalizers[*]} {.metadata.ownerReferences[*].name}')" = '{"a":"1"} cases.example/backup owner'
- {submit: 2.yaml, changes: {ConfigMap/settings: update}, fields: {ConfigMap/settings: [.data.a]}}
- run: |
    test "$(kubectl -n case-adopt-keeps-finalizer get configmap settings -o jsonpath='{.data} {.metadata.finalizers[*]} {.metadata.ownerReferences[*].name}')" = '{"a":"2"} cases.example/backup owner'
