//! Bearer tokens from OIDC issuers, with their claims mapped to rights.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use wildmatch::WildMatch;

use super::{Caller, RightsSpec};
use crate::{
    files::read_text,
    model::{ActAs, Actor, Code, Error, Result, Rights, Role},
    object::ClusterName,
};

/// Keys are fetched again after this long, so that one which was withdrawn stops working.
const KEY_LIFETIME: Duration = Duration::from_secs(600);
/// And at once for a key that is not known, though never more often than this.
const REFETCH_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerConfig {
    pub issuer: String,
    pub audiences: Vec<String>,
    /// In place of the one that the issuer's discovery document names.
    pub jwks_url: Option<String>,
    /// Certificates to trust for the issuer, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A bearer token for fetching the keys.
    pub token_file: Option<PathBuf>,
    #[serde(default = "subject")]
    pub name_claim: String,
    /// The first whose claims match applies.
    pub grants: Vec<GrantConfig>,
}

fn subject() -> String {
    "sub".to_owned()
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrantConfig {
    /// Patterns that the token's claims must all match. A list matches if one of its items does.
    pub claims: BTreeMap<String, String>,
    pub role: Role,
    pub stacks: Option<Vec<String>>,
    pub clusters: Option<Vec<ClusterName>>,
    /// In its `user`, `{name}` stands for the caller's name.
    pub act_as: Option<ActAs>,
    #[serde(default)]
    pub unrestricted: bool,
    #[serde(default)]
    pub delegate: bool,
}

pub struct Issuer {
    config: IssuerConfig,
    grants: Vec<(BTreeMap<String, String>, Rights)>,
    client: reqwest::Client,
    keys: Mutex<Keys>,
}

#[derive(Default)]
struct Keys {
    keys: Arc<Vec<Jwk>>,
    fetched: Option<Instant>,
    tried: Option<Instant>,
}

/// The configured issuer that a token claims to come from. Nothing is verified yet.
pub fn issuer_of<'i>(token: &str, issuers: &'i [Issuer]) -> Option<&'i Issuer> {
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
    issuers.iter().find(|issuer| claims["iss"] == issuer.config.issuer)
}

fn refused(why: impl std::fmt::Display) -> Error {
    Code::Unauthenticated.because(format!("The OIDC token is not accepted: {why}."))
}

impl Issuer {
    pub fn new(config: &IssuerConfig) -> anyhow::Result<Self> {
        let name = &config.issuer;
        // Public issuers sign tokens for anyone, so neither of these may be left open.
        if config.audiences.is_empty() || config.grants.iter().any(|grant| grant.claims.is_empty()) {
            bail!("the OIDC issuer {name} needs audiences, and each of its grants needs claims");
        }
        let grant = |GrantConfig { claims, role, stacks, clusters, act_as, unrestricted, delegate }| {
            anyhow::Ok((claims, RightsSpec { role, stacks, clusters, act_as, unrestricted, delegate }.try_into()?))
        };
        let grants = config
            .grants
            .iter()
            .cloned()
            .map(grant)
            .collect::<anyhow::Result<_>>()
            .with_context(|| format!("a grant of the OIDC issuer {name}"))?;
        let mut client =
            reqwest::Client::builder().timeout(Duration::from_secs(10)).redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &config.ca_file {
            let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self { config: config.clone(), grants, client: client.build()?, keys: Mutex::default() })
    }

    pub async fn verify(&self, token: &str) -> Result<Caller> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused("it is malformed"))?;
        let keys = self.keys(header.kid.as_deref()).await?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&self.config.audiences);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, 30);
        let candidates = keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
        // A published key is no secret, so it must never serve for a symmetric signature.
        let usable = candidates
            .filter_map(|key| DecodingKey::from_jwk(key).ok())
            .filter(|key| key.family() != AlgorithmFamily::Hmac);
        let verified = usable.map(|key| jsonwebtoken::decode::<Value>(token, &key, &validation)).reduce(Result::or);
        let claims = verified.ok_or_else(|| refused("its issuer has no such key"))?.map_err(refused)?.claims;

        let name = claims[&self.config.name_claim]
            .as_str()
            .ok_or_else(|| refused(format!("it has no claim `{}`", self.config.name_claim)))?;
        let granted = self
            .grants
            .iter()
            .find(|(wanted, _)| wanted.iter().all(|(claim, pattern)| matches(&claims[claim], pattern)));
        let mut rights = granted
            .ok_or_else(|| Code::Forbidden.because("The OIDC token is valid, and no grant matches its claims."))?
            .1
            .clone();
        if let Some(act_as) = &mut rights.act_as {
            act_as.user = act_as.user.replace("{name}", name);
        }
        Ok(Caller {
            actor: Actor { name: name.to_owned(), via: Some(self.config.issuer.clone()) },
            rights,
            token: None,
        })
    }

    async fn keys(&self, wanted: Option<&str>) -> Result<Arc<Vec<Jwk>>> {
        let mut known = self.keys.lock().await;
        let is_within = |moment: Option<Instant>, period| moment.is_some_and(|moment| moment.elapsed() < period);
        let has_key = known.keys.iter().any(|key| wanted.is_none() || key.common.key_id.as_deref() == wanted);
        let is_current = has_key && is_within(known.fetched, KEY_LIFETIME);
        if !is_current && !is_within(known.tried, REFETCH_PAUSE) {
            match self.fetch_keys().await {
                Ok(keys) => (known.keys, known.fetched) = (Arc::new(keys), Some(Instant::now())),
                Err(error) => {
                    tracing::warn!(issuer = self.config.issuer, error = format!("{error:#}"), "cannot fetch OIDC keys")
                }
            }
            known.tried = Some(Instant::now());
        }
        // Through a short outage of the issuer, the keys that it last published stay good.
        match is_within(known.fetched, KEY_LIFETIME * 6) {
            true => Ok(known.keys.clone()),
            false => Err(refused("its issuer's keys cannot be fetched")),
        }
    }

    async fn fetch_keys(&self) -> anyhow::Result<Vec<Jwk>> {
        let url = match &self.config.jwks_url {
            Some(url) => url.clone(),
            None => {
                let discovery = self
                    .fetch(&format!("{}/.well-known/openid-configuration", self.config.issuer.trim_end_matches('/')))
                    .await?;
                discovery["jwks_uri"].as_str().context("the discovery document has no jwks_uri")?.to_owned()
            }
        };
        let keys = self.fetch(&url).await?["keys"].as_array().cloned().unwrap_or_default();
        Ok(keys.into_iter().filter_map(|key| serde_json::from_value(key).ok()).collect())
    }

    async fn fetch(&self, url: &str) -> anyhow::Result<Value> {
        let mut request = self.client.get(url);
        if let Some(file) = &self.config.token_file {
            request = request.bearer_auth(read_text(file)?.trim());
        }
        Ok(request.send().await?.error_for_status()?.json().await?)
    }
}

fn matches(claim: &Value, pattern: &str) -> bool {
    match claim {
        Value::String(text) => WildMatch::new(pattern).matches(text),
        Value::Array(items) => items.iter().any(|item| matches(item, pattern)),
        Value::Bool(_) | Value::Number(_) => {
            serde_json::from_str::<Value>(pattern).is_ok_and(|wanted| wanted == *claim)
        }
        Value::Null | Value::Object(_) => false,
    }
}
