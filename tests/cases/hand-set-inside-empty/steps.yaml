- {submit: 1.yaml}
- {run: kubectl -n case-hand-set-inside-empty set resources deployment/web --limits=cpu=1 && kubectl -n case-hand-set-inside-empty rollout pause deployment/web}
- {run: 'kubectl -n case-hand-set-inside-empty patch deployment web -p ''{"spec":{"revisionHistoryLimit":1}}'''}
- drift:
    Deployment/web:
      paths: [.spec.paused, .spec.revisionHistoryLimit, '.spec.template.spec.containers[name="main"].resources.limits']
- submit: 1.yaml
  requires: [overwrite]
  fields:
    Deployment/web: [.spec.paused]
  drift:
    Deployment/web:
      paths: [.spec.revisionHistoryLimit, '.spec.template.spec.containers[name="main"].resources.limits']
- submit: 1.yaml
  query: {revert: true}
  requires: [overwrite]
  fields:
    Deployment/web: [.spec.revisionHistoryLimit, '.spec.template.spec.containers[name="main"].resources.limits']
