- {submit: 1.yaml}
- {check: 'test -n "$(kubectl -n case-api-version-changes get hpa web -o jsonpath=''{.status.conditions}'')"'}
- drift: {}
- submit: 2.yaml
  changes: {}
- submit: 3.yaml
  fields:
    HorizontalPodAutoscaler/web: [.spec.maxReplicas]
