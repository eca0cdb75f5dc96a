- {submit: 1.yaml}
- submit: 2.yaml
  changes: {Secret/login: replace}
  requires: [replace]
- submit: 3.yaml
  changes: {Secret/login: replace}
  requires: [replace]
  fields:
    Secret/login: [.data.password]
