# Prometheus alert rules for a job named kubeplan, which scrapes /metrics with a `read` token.
groups:
  - name: kubeplan
    rules:
      - alert: KubeplanDown
        expr: absent(up{job="kubeplan"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: kubeplan does not answer, so nothing is applied and no drift is seen.
      - alert: KubeplanCannotWatch
        expr: kubeplan_watches{health="down"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Drift on {{ $labels.cluster }} is unknown. GET /v1/stacks?drift=unknown says why.
      - alert: KubeplanStackDrifted
        expr: kubeplan_drifted_objects > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The stack {{ $labels.stack }} has had drift for an hour.
      - alert: KubeplanApplyFailed
        expr: increase(kubeplan_applies_total{status=~"failed|interrupted"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An apply on {{ $labels.cluster }} stopped half-way.
      - alert: KubeplanDiskFull
        expr: sum(rate(kubeplan_http_requests_total{status="507"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The database cannot be written, so plans and applies are refused.
      - alert: KubeplanClusterFailing
        expr: |
          sum by (cluster) (rate(kubeplan_cluster_requests_total{status=~"0|401|429|5.."}[10m]))
            / sum by (cluster) (rate(kubeplan_cluster_requests_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the calls to {{ $labels.cluster }} fail.
