# kubeplan and a one-node k3s cluster, for trying it out.
#
#   docker compose up --build --wait
#   export KUBEPLAN_URL=http://127.0.0.1:8080
#   export KUBEPLAN_TOKEN=$(docker compose exec kubeplan cat /data/admin-token)
#   docker compose exec k3s kubectl get pods --all-namespaces
#   docker compose down --volumes

name: kubeplan

services:
  k3s:
    image: rancher/k3s:v1.34.1-k3s1
    command: [server, --tls-san=k3s, --disable=traefik, --disable=metrics-server]
    # The node's name comes from this, and must outlast the container.
    hostname: k3s
    privileged: true
    tmpfs: [/run, /var/run]
    volumes:
      - cluster:/var/lib/rancher/k3s
      - node:/etc/rancher
      - kubeconfig:/shared
    healthcheck:
      # Healthy once it has shared a kubeconfig, with the address under which kubeplan reaches it.
      test:
        - CMD-SHELL
        - >-
          kubectl get namespace default
          && sed s/127.0.0.1/k3s/ /etc/rancher/k3s/k3s.yaml > /shared/next
          && chmod 644 /shared/next
          && mv /shared/next /shared/kubeconfig
      interval: 5s
      start_period: 2m

  kubeplan:
    build: .
    image: kubeplan:0.2.0
    pull_policy: build
    depends_on:
      k3s:
        condition: service_healthy
    environment:
      KUBECONFIG: /shared/kubeconfig
      KUBEPLAN_PUBLIC_URL: http://127.0.0.1:8080
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
      - kubeconfig:/shared:ro
    # Longer than `limits.shutdown_grace`, so that running applies can finish.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 5s

volumes:
  cluster:
  node:
  kubeconfig:
  data:
