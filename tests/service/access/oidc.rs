//! OIDC tokens: from the API server's own issuer, and from one on loopback whose keys change.

use std::sync::Arc;

use axum::{Json, Router, routing::get};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use parking_lot::Mutex;
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::support::*;

#[test]
fn a_service_accounts_token_gets_the_rights_that_its_claims_are_granted() {
    let (cluster, name, folder) = (Cluster::shared(), unique("oidc"), scratch());
    cluster.create_namespace(&name);
    let (ci, stranger) = (Account::new(&cluster, &name, "ci"), Account::new(&cluster, &name, "stranger"));
    grant_in_namespace(&cluster, &name, &ci.user, &["*"]);
    let (authority, bearer) = (folder.path().join("ca.pem"), folder.path().join("token"));
    std::fs::write(&authority, cluster.sandbox().certificate_authority()).unwrap();
    std::fs::write(&bearer, stranger.token(&[])).unwrap();
    let config = format!(
        "[[oidc]]
        issuer = 'https://kubernetes.default.svc'
        audiences = ['kubeplan']
        jwks_url = '{}/openid/v1/jwks'
        ca_file = {authority:?}
        token_file = {bearer:?}
        [[oidc.grants]]
        claims = {{ sub = 'system:serviceaccount:*:ci' }}
        role = 'apply'
        stacks = ['oidc-*']
        act_as = {{ user = '{{name}}' }}",
        cluster.sandbox().server()
    );
    let app = TestApp::setup().config(&config).start();
    let (stack, token) = (app.stack_in(&name, &name), ci.token(&["kubeplan"]));
    assert_eq!(stack.applying(config_map("settings", "1")).token(&token).send().expect(200)["appliedBy"], *ci.user);
    let elsewhere = stack.planning(config_map("settings", "1").in_namespace("default")).token(&token).send();
    assert_contains(elsewhere.text, "forbidden");
    app.get("/v1/stacks/another").token(&token).send().problem(403, "forbidden");

    let whoami = |token: &str| app.get("/v1/whoami").token(token).send();
    whoami(&ci.token(&["another-service"])).problem(401, "unauthenticated");
    let other = stranger.token(&["kubeplan"]);
    whoami(&other).problem(403, "forbidden");
    let spliced = format!("{}.{}", token.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    whoami(&spliced).problem(401, "unauthenticated");
}

fn key(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

fn sign(seed: u8, claims: &Value) -> String {
    let header = json!({"alg": "EdDSA", "kid": seed.to_string()});
    let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
    format!("{signed}.{}", BASE64.encode(key(seed).sign(signed.as_bytes())))
}

#[test]
fn keys_are_discovered_and_follow_a_rotation() {
    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (issuer, current) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(1)));
    let (discovery, published) = (json!({"jwks_uri": format!("{issuer}/keys")}), current.clone());
    let keys = move || {
        let seed = *published.lock();
        let public = BASE64.encode(key(seed).public_key());
        std::future::ready(Json(
            json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": seed.to_string(), "x": public}]}),
        ))
    };
    let routes =
        Router::new().route("/.well-known/openid-configuration", get(Json(discovery))).route("/keys", get(keys));
    let server = runtime().spawn(async { axum::serve(listener, routes).await });
    let grants = "grants = [{ claims = { groups = 'on-call' }, role = 'read' }]";
    let config = format!("[[oidc]]\nissuer = '{issuer}'\naudiences = ['kubeplan']\nname_claim = 'email'\n{grants}");
    let app = TestApp::setup().config(&config).start();

    let now = jiff::Timestamp::now().as_second();
    let claims = json!({"iss": issuer, "aud": "kubeplan", "exp": now + 3600, "email": "ann@example.com", "groups": ["all", "on-call"]});
    let whoami = |seed, patch: Value| app.get("/v1/whoami").token(&sign(seed, &claims.clone().with(patch))).send();
    assert_within("the caller", &json!({"name": "ann@example.com", "role": "read"}), &whoami(1, json!({})).expect(200));
    for flaw in
        [json!({"exp": now - 3600}), json!({"exp": null}), json!({"nbf": now + 3000}), json!({"iss": "another"})]
    {
        whoami(1, flaw).problem(401, "unauthenticated");
    }
    whoami(2, json!({})).problem(401, "unauthenticated");

    *current.lock() = 2;
    eventually_eq(|| whoami(2, json!({})).status, 200);
    whoami(1, json!({})).problem(401, "unauthenticated");
    server.abort();
}
