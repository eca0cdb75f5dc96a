- {run: kubectl create -f 1.yaml}
- {run: kubectl -n case-adopt-generated-values scale deployment web --replicas=3}
- submit: 1.yaml
  requires: [adopt]
  changes: {Namespace/case-adopt-generated-values: update, Job/task: update, PersistentVolumeClaim/data: update, Service/web: update, DaemonSet/agent: update,
    StatefulSet/store: update, Deployment/web: update}
  fields:
    Job/task: []
    PersistentVolumeClaim/data: []
    Service/web: []
    DaemonSet/agent: []
    StatefulSet/store: []
    Deployment/web: []
  drift:
    Deployment/web:
      paths: [.spec.replicas]
- {run: 'test "$(kubectl -n case-adopt-generated-values get deployment web -o jsonpath=''{.spec.replicas}'')" = 3'}
