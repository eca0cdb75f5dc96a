- {submit: 1.yaml}
- {run: 'kubectl -n case-custom-resource-scaled patch widgets.custom-resource-scaled.cases.example one --subresource=scale --field-manager=autoscaler --type=merge -p ''{"spec":{"replicas":5}}'''}
- drift: {}
- submit: 2.yaml
  fields:
    Widget/one: [.spec.note]
  says: [one]
- submit: 3.yaml
  fields:
    Widget/one: [.spec.size]
- submit: 4.yaml
  changes: {}
- {run: 'test "$(kubectl -n case-custom-resource-scaled get widgets.custom-resource-scaled.cases.example one -o jsonpath=''{.spec.size}'')" = 3'}
