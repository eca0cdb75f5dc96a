- {submit: 1.yaml}
- {run: 'kubectl -n case-hot-fix-declared set image deployment/web main=registry.example/web:fix && kubectl -n case-hot-fix-declared set env deployment/web DEBUG=1'}
- submit: 2.yaml
  changes: {}
- submit: 1.yaml
  fields:
    Deployment/web: ['.spec.template.spec.containers[name="main"].env', '.spec.template.spec.containers[name="main"].image']
