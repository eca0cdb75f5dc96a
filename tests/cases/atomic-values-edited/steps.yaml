- {submit: 1.yaml}
- {run: 'kubectl -n case-atomic-values-edited patch service web --field-manager=script --type=merge -p ''{"spec":{"selector":{"track":"canary"}}}'''}
- {run: 'kubectl -n case-atomic-values-edited patch role r --field-manager=script --type=json -p ''[{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]'''}
- drift:
    Service/web:
      paths: [.spec.selector.track]
      managers: [script]
    Role/r:
      paths: ['.rules[0].verbs[1]']
      managers: [script]
- submit: 1.yaml
  requires: [overwrite]
- submit: 2.yaml
  fields:
    Role/r: ['.rules[1]']
