- {run: kubectl apply --server-side -f 1.yaml}
- submit: 2.yaml
  requires: [adopt, overwrite]
  fields:
    Secret/login: [.data.b]
    Deployment/web: [.spec.template.spec.serviceAccountName]
- {run: 'test -z "$(kubectl -n case-adopt-from-applier get deployment web -o jsonpath=''{..serviceAccountName}{..serviceAccount}'')"'}
- {run: kubectl apply --server-side -f 3.yaml}
- drift:
    Secret/login:
      paths: [.data.c]
      managers: [kubectl]
