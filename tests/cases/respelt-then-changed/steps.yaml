- {submit: 1.yaml}
- {run: 'kubectl -n case-respelt-then-changed patch widgets.respelt-then-changed.cases.example one --field-manager=widget-controller --type=merge -p ''{"spec":{"every":"1m30s","memory":"512Mi","steps":[{"name":"a","wait":"1h0m0s"}]}}'''}
- drift: {}
- submit: 1.yaml
  query: {refresh: full}
  changes: {}
- submit: 2.yaml
  fields:
    Widget/one: [.spec.note]
- submit: 3.yaml
  fields:
    Widget/one: [.spec.every, .spec.memory]
