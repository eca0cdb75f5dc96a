- {submit: 1.yaml}
- submit: 2.yaml
  changes: {StatefulSet/a: update, DaemonSet/b: update, CronJob/c: update}
  fields:
    CronJob/c: [.spec.jobTemplate.spec.template.spec.serviceAccountName]
- submit: 1.yaml
  changes: {StatefulSet/a: update, DaemonSet/b: update, CronJob/c: update}
