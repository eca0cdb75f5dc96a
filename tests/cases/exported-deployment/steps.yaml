- submit: 1.yaml
- check: test "$(kubectl -n case-exported-deployment get deployment web -o jsonpath='{.metadata.annotations.deployment\.kubernetes\.io/revision}')" = 1
- drift: {}
- submit: 2.yaml
  changes: {Deployment/web: update}
  fields: {Deployment/web: ['.spec.template.spec.containers[name="main"].image']}
- check: test "$(kubectl -n case-exported-deployment get deployment web -o jsonpath='{.metadata.annotations.deployment\.kubernetes\.io/revision}')" = 2
- drift: {}
- {submit: 2.yaml, query: {refresh: full}, changes: {}}
