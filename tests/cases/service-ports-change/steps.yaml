- {submit: 1.yaml}
- {submit: 2.yaml}
- {run: 'kubectl -n case-service-ports-change annotate service web --field-manager=witness first=$(kubectl -n case-service-ports-change get service web -o jsonpath=''{.spec.ports[0].nodePort}'')'}
- submit: 3.yaml
  fields:
    Service/web: ['.spec.ports[port=53,protocol="UDP"]']
  unknown:
    Service/web: ['.spec.ports[port=53,protocol="UDP"]']
- submit: 4.yaml
  changes: {Service/web: update}
- {run: 'test "$(kubectl -n case-service-ports-change get service web -o jsonpath=''{.spec.ports[0].nodePort}'')" = "$(kubectl -n case-service-ports-change get service
    web -o jsonpath=''{.metadata.annotations.first}'')"'}
