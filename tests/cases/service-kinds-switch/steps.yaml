- {submit: 1.yaml}
- submit: 2.yaml
  changes: {Service/web: update}
- submit: 1.yaml
  changes: {Service/web: update}
  unknown:
    Service/web: [.spec.clusterIP]
- submit: 3.yaml
  changes: {Service/web: replace}
  requires: [replace]
- submit: 4.yaml
  changes: {Service/web: replace}
  requires: [replace]
- submit: 5.yaml
  changes: {Service/web: replace}
  requires: [replace]
  verified: {Service/web: none}
