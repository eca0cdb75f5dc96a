- {submit: 1.yaml}
- {run: kubectl -n case-null-in-string-map annotate configmap settings --field-manager=witness kept=yes}
- submit: 2.yaml
  changes: {ConfigMap/settings: update}
- {run: 'test "$(kubectl -n case-null-in-string-map get configmap settings -o jsonpath=''{.metadata.annotations}'')" = ''{"kept":"yes"}'''}
