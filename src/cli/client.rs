//! The HTTP client: where the service is, the token, and answers as views or as errors.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use clap::Args;
use http::{HeaderMap, HeaderValue, Method, header};
use reqwest::{RequestBuilder, Url};
use serde::de::DeserializeOwned;

use crate::{
    files::read_text,
    view::{Page, Problem},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the service takes by default to give up on a request itself.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(660);
const LARGEST_PAGE: usize = 1000;
/// Words in the errors of the HTTP and TLS libraries, and what to do about each.
const REMEDIES: [(&str, &str); 4] = [
    (
        "CaUsedAsEndEntity",
        "The service's certificate is marked as an authority's; make it with basicConstraints=CA:FALSE",
    ),
    ("UnknownIssuer", "Give the authority that signed the service's certificate, with --ca-file"),
    ("InvalidContentType", "It does not speak TLS; try http:// in KUBEPLAN_URL"),
    ("invalid HTTP version", "It may speak only TLS; try https:// in KUBEPLAN_URL"),
];

#[derive(Args)]
pub struct Connection {
    /// The service
    #[arg(long, env = "KUBEPLAN_URL", default_value = "http://127.0.0.1:8080", hide_env_values = true)]
    url: String,
    /// A file with the token, in place of KUBEPLAN_TOKEN
    #[arg(long, env = "KUBEPLAN_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these PEM certificates for the service, and no others
    #[arg(long, env = "KUBEPLAN_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

/// The service's own word on why it did not do something.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.failure.detail)]
pub struct Refusal(pub Box<Problem>);

pub struct Client {
    http: reqwest::Client,
    /// With no slash at its end.
    base: String,
}

impl Connection {
    pub fn open(&self) -> anyhow::Result<Client> {
        let is_fit = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let url = Url::parse(&self.url).ok().filter(is_fit);
        let url = url.context("KUBEPLAN_URL or --url must be a plain address, such as https://kubeplan.example.com")?;
        let mut http = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(header::AUTHORIZATION, self.authorization()?)]))
            .user_agent(concat!("kubeplan/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(ANSWER_TIMEOUT)
            // Manifests hold secrets, and go only where they were sent.
            .redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &self.ca_file {
            let certificates = reqwest::Certificate::from_pem_bundle(read_text(file)?.as_bytes()).unwrap_or_default();
            ensure!(!certificates.is_empty(), "{} holds no PEM certificate", file.display());
            http = http.tls_certs_only(certificates);
        } else if url.scheme() == "http" {
            // So that a machine with no certificates at all can still reach it.
            http = http.tls_certs_only([]);
        }
        Ok(Client { http: http.build()?, base: url.as_str().trim_end_matches('/').to_owned() })
    }

    /// There is no flag for the token itself, since other users can read a process's arguments.
    fn authorization(&self) -> anyhow::Result<HeaderValue> {
        let token = match &self.token_file {
            Some(file) => read_text(file)?,
            None => std::env::var("KUBEPLAN_TOKEN").unwrap_or_default(),
        };
        ensure!(!token.trim().is_empty(), "there is no token: set KUBEPLAN_TOKEN, or give --token-file");
        let mut value = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
            .context("the token has a line break or another control character in it")?;
        value.set_sensitive(true);
        Ok(value)
    }
}

impl Client {
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url(path))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path).header(header::ACCEPT, "application/json")
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path).header(header::ACCEPT, "application/json")
    }

    /// The body of a successful answer. One of the API's errors is a [`Refusal`].
    pub async fn text(&self, request: RequestBuilder) -> anyhow::Result<String> {
        let unreachable = |error: reqwest::Error| {
            let cause = anyhow::Error::from(error).root_cause().to_string();
            let remedy = REMEDIES.iter().find(|(sign, _)| cause.contains(sign));
            let remedy = remedy.map_or("Check that the service runs, and KUBEPLAN_URL", |(_, remedy)| remedy);
            anyhow::anyhow!("no answer from {} ({cause}). {remedy}", self.base)
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (response.status(), response.text().await.map_err(unreachable)?);
        if status.is_success() {
            return Ok(body);
        }
        match serde_json::from_str(&body) {
            Ok(problem) => Err(Refusal(problem).into()),
            Err(_) => {
                bail!("{} answered {status}, and not as kubeplan does. Check KUBEPLAN_URL, and any proxy", self.base)
            }
        }
    }

    pub async fn view<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        serde_json::from_str(&self.text(request).await?).map_err(|error| {
            anyhow::anyhow!(
                "the answer of {} cannot be read, at line {} column {}. Check that it is kubeplan, of this version",
                self.base,
                error.line(),
                error.column()
            )
        })
    }

    /// Up to `limit` items of a list, however many pages that takes.
    pub async fn list<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
        limit: usize,
    ) -> anyhow::Result<Page<T>> {
        let mut all = Page { items: Vec::new(), next: None };
        loop {
            let wanted = limit.saturating_sub(all.items.len()).min(LARGEST_PAGE);
            let paged = request().query(&[("limit", wanted)]).query(&[("cursor", &all.next)]);
            let Page { items, next } = self.view(paged).await?;
            all.items.extend::<Vec<T>>(items);
            all.next = next;
            if all.next.is_none() || all.items.len() >= limit {
                return Ok(all);
            }
        }
    }
}
