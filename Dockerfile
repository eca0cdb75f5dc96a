# kubeplan, with the programs that its hooks run: git, helm and kustomize.

FROM rust:1.95-alpine AS build
RUN apk add --no-cache build-base
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin kubeplan \
    && install -s target/release/kubeplan /kubeplan

FROM alpine:3.22
# tini collects the processes that git leaves behind, which kubeplan as process 1 would not.
RUN apk add --no-cache ca-certificates git helm kustomize tini \
    && adduser -D -u 10001 kubeplan \
    && install -d -o kubeplan -g kubeplan -m 0700 /data
COPY --from=build /kubeplan /usr/local/bin/kubeplan
# A number, so that Kubernetes can tell that it is not root.
USER 10001
ENV KUBEPLAN_LISTEN=0.0.0.0:8080 KUBEPLAN_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["tini", "--", "kubeplan"]
CMD ["serve"]
