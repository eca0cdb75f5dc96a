- {submit: 1.yaml}
- {check: kubectl -n case-bare-pod-changes get serviceaccount default}
- submit: 2.yaml
  verified: {Pod/tool: server}
- submit: 3.yaml
  changes: {Pod/tool: update}
  fields:
    Pod/tool: ['.spec.containers[name="main"].image']
- submit: 4.yaml
  changes: {Pod/tool: replace}
  requires: [replace]
  fields:
    Pod/tool: ['.spec.containers[name="main"].env']
