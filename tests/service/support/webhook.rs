//! A mutating admission webhook on loopback, for a cluster that rewrites what it is sent.
//!
//! It sees the objects that have the label `mutate`, whose value picks the rewrite. A test may also
//! register it for other objects, with the name of a rewrite added to its URL.
//!
//! | Rewrite | Does |
//! | --- | --- |
//! | `sort-volumes` | Sorts the top-level list `volumes`. |
//! | `annotate` | Adds a fixed annotation. |
//! | `stamp` | Adds an annotation that differs on every call. |
//! | `mirror` | Points a workload's first image at `mirror.example`, and stamps it. |

use std::sync::Arc;

use axum::{Json, Router, http::Uri};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{Cluster, Manifest, block_on, config_map, eventually, manifest, runtime, text};

/// Serves it for the rest of the run, and returns once the API server calls it.
pub(super) fn install(cluster: &Cluster) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let provider = CryptoProvider::get_default().expect("the sandbox has installed one").clone();
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key);
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    runtime().spawn(serve(listener, Arc::new(tls.unwrap()).into()));

    let webhook = json!({
        "name": "mutate.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
        "objectSelector": {"matchExpressions": [{"key": "mutate", "operator": "Exists"}]},
        "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
    });
    let configuration = manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutate");
    let register = cluster.request("POST", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations");
    register.json(configuration.with(json!({"webhooks": [webhook]}))).send().expect(201);

    let probe = config_map("probe", "").with(json!({"metadata": {"labels": {"mutate": "annotate"}}}));
    let probe = cluster.request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All").json(probe);
    eventually("the webhook is called", || probe.clone().send().expect(201)["metadata"]["annotations"].is_object());
}

async fn serve(listener: TcpListener, tls: TlsAcceptor) {
    let router = Router::new().fallback(review);
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            let Ok(stream) = tls.accept(socket).await else { return };
            let service = service_fn(|request| router.clone().oneshot(request));
            // The API server may hang up whenever it likes.
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn review(uri: Uri, Json(review): Json<Value>) -> Json<Value> {
    let object = &review["request"]["object"];
    let name = object["metadata"]["labels"]["mutate"].as_str().unwrap_or(uri.path().trim_start_matches('/'));
    let patch = json!(json_patch::diff(object, &rewrite(name, object.clone())));
    let response = json!({
        "uid": review["request"]["uid"],
        "allowed": true,
        "patchType": "JSONPatch",
        "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

fn rewrite(name: &str, mut object: Value) -> Value {
    let stamp = uuid::Uuid::now_v7().simple().to_string();
    match name {
        "sort-volumes" => {
            if let Some(Value::Array(volumes)) = object.get_mut("volumes") {
                volumes.sort_by_key(Value::to_string);
            }
            object
        }
        "annotate" => object.annotated("example.com/conflict-policy", "none"),
        "stamp" => object.annotated("example.com/admitted", &stamp),
        "mirror" => {
            let image = &mut object["spec"]["template"]["spec"]["containers"][0]["image"];
            *image = text(image).replace("registry.example", "mirror.example").into();
            object.annotated("stamp", &stamp)
        }
        _ => object,
    }
}
