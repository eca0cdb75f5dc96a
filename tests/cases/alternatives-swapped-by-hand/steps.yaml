- {submit: 1.yaml}
- {run: 'kubectl -n case-alternatives-swapped-by-hand patch deployment web --field-manager=kubectl-edit --type=json -p ''[{"op":"replace","path":"/spec/template/spec/containers/0/readinessProbe","value":{"tcpSocket":{"port":80}}},{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"v","hostPath":{"path":"/x"}}},{"op":"replace","path":"/spec/template/spec/containers/0/env","value":[{"name":"B","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}]}]'''}
- submit: 1.yaml
  changes: {Deployment/web: update}
  requires: [overwrite]
- {run: 'test "$(kubectl -n case-alternatives-swapped-by-hand get deployment web -o jsonpath=''{..env[*].value}{..tcpSocket}{..hostPath}'')" = ''1 2'''}
