#!/usr/bin/env bash
set -euo pipefail
ns=case-mutating-webhook

# The tests' webhook has a rewrite that points images at a mirror and puts a fresh stamp on every write.
# This registers it for the Deployments in this namespace.
client() { kubectl get mutatingwebhookconfiguration mutate -o jsonpath="{.webhooks[0].clientConfig.$1}"; }

kubectl apply --server-side --field-manager=platform -f - <<YAML
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $ns}
webhooks:
  - name: mirror.mutating-webhook.cases.example
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: $ns}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
    clientConfig:
      url: $(client url)mirror
      caBundle: $(client caBundle)
YAML

# The API server takes a moment to notice.
for _ in $(seq 100); do
  image=$(kubectl -n $ns create deployment probe --image=registry.example/probe --dry-run=server -o jsonpath='{..image}')
  [[ $image == mirror.example/probe ]] && exit
  sleep 0.2
done
exit 1
