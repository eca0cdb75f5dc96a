- {submit: 1.yaml}
- {run: 'kubectl -n case-custom-list-keys patch widgets.custom-list-keys.cases.example one --field-manager=widget-controller --type=json -p ''[{"op":"add","path":"/spec/targets/-","value":{"name":"own"}}]'''}
- drift: {}
- submit: 2.yaml
  fields:
    Widget/one: ['.spec.targets[name="x",zone="a"].weight']
- submit: 3.yaml
  fields:
    Widget/one: [.spec.extra, '.spec.targets[name="x",zone="a"]', '.spec.targets[name="x",zone="b"].weight']
- {run: 'test "$(kubectl -n case-custom-list-keys get widgets.custom-list-keys.cases.example one -o jsonpath=''{.spec.targets[*].name}'')" = ''x own'''}
