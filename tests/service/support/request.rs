//! Blocking HTTP requests, and replies that explain themselves when an expectation fails.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use parking_lot::Mutex;
use serde_json::Value;

use super::block_on;

/// Every byte that a service has answered with.
pub(super) type Transcript = Arc<Mutex<Vec<u8>>>;

/// Text, bytes or JSON.
pub trait Body {
    fn into_bytes(self) -> Vec<u8>;
}

macro_rules! bodies {
    ($convert:expr => $($kind:ty),+) => {$(
        impl Body for $kind {
            fn into_bytes(self) -> Vec<u8> {
                $convert(self)
            }
        }
    )+};
}
bodies!(Vec::from => &str, String, &[u8], Vec<u8>);
bodies!(|body: Self| body.to_string().into() => &String, Value, &Value);

/// It borrows nothing, so it can be sent from another thread.
#[derive(Clone)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    client: reqwest::Client,
    method: Method,
    url: reqwest::Url,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
    transcript: Transcript,
}

impl Request {
    pub fn new(client: &reqwest::Client, method: &str, url: String) -> Self {
        Self {
            client: client.clone(),
            method: method.parse().unwrap(),
            url: url.parse().unwrap(),
            headers: HeaderMap::new(),
            body: None,
            transcript: Transcript::default(),
        }
    }

    pub(super) fn recorded_in(self, transcript: &Transcript) -> Self {
        Self { transcript: transcript.clone(), ..self }
    }

    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.url.query_pairs_mut().append_pair(name, &value.to_string());
        self
    }

    /// Gives consents, as in `adopt,replace:Job/migrate`. An empty list adds no parameter.
    pub fn allow(self, consents: &str) -> Self {
        if consents.is_empty() { self } else { self.query("allow", consents) }
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), HeaderValue::from_str(value).unwrap());
        self
    }

    pub fn accept(self, media_type: &str) -> Self {
        self.header("accept", media_type)
    }

    pub fn token(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn anonymous(mut self) -> Self {
        self.headers.remove("authorization");
        self
    }

    /// A body with no content type.
    pub fn body(self, body: impl Body) -> Self {
        Self { body: Some(body.into_bytes()), ..self }
    }

    pub fn json(self, body: Value) -> Self {
        self.body(body).header("content-type", "application/json")
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().expect("an answer")
    }

    /// For a request that may get no answer.
    pub fn try_send(self) -> reqwest::Result<Reply> {
        let mut stream = self.try_open()?;
        while stream.read_more()? {}
        let text = String::from_utf8_lossy(&stream.bytes).into_owned();
        Ok(Reply { text, ..stream.reply.clone() })
    }

    /// Returns once the headers are in, for server-sent events. Dropping the stream hangs up.
    #[track_caller]
    pub fn open(self) -> Stream {
        self.try_open().expect("an answer")
    }

    fn try_open(self) -> reqwest::Result<Stream> {
        let asked = format!("{} {}", self.method, self.url);
        let mut request =
            self.client.request(self.method, self.url).headers(self.headers).timeout(Duration::from_secs(180));
        if let Some(body) = self.body {
            request = request.body(body);
        }
        let response = block_on(async { request.send().await })?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let reply = Reply { asked, status, headers, text: String::new() };
        Ok(Stream { reply, bytes: Vec::new(), response, transcript: self.transcript })
    }
}

/// A reply that is still arriving.
pub struct Stream {
    reply: Reply,
    bytes: Vec<u8>,
    response: reqwest::Response,
    transcript: Transcript,
}

impl Stream {
    /// Reads until the text so far contains `part`, and returns all of it.
    #[track_caller]
    pub fn read_until(&mut self, part: &str) -> String {
        loop {
            let text = String::from_utf8_lossy(&self.bytes).into_owned();
            if text.contains(part) {
                return text;
            }
            assert!(self.read_more().unwrap_or(false), "{} ended without {part:?}:\n{text}", self.reply.asked);
        }
    }

    fn read_more(&mut self) -> reqwest::Result<bool> {
        let chunk = block_on(self.response.chunk())?;
        self.bytes.extend_from_slice(chunk.as_deref().unwrap_or_default());
        Ok(chunk.is_some())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut transcript = self.transcript.lock();
        transcript.extend(self.reply.headers.values().flat_map(HeaderValue::as_bytes));
        transcript.append(&mut self.bytes);
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    asked: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Null for an empty body.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(value) => value,
            Err(_) if self.text.is_empty() => Value::Null,
            Err(error) => panic!("{} did not answer JSON ({error}): {:.2000}", self.asked, self.text),
        }
    }

    /// Asserts the status, and returns the body as JSON.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        self.expect_text(status);
        self.json()
    }

    #[track_caller]
    pub fn expect_text(&self, status: u16) -> String {
        assert!(self.status == status, "{}: wanted {status}, got {}: {:.3000}", self.asked, self.status, self.text);
        self.text.clone()
    }

    /// Asserts a well-formed problem with this status and code, and returns it.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        let problem = self.expect(status);
        assert_eq!(problem["code"], code, "{}: {problem:#}", self.asked);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert!(problem["detail"].as_str().is_some_and(|detail| !detail.is_empty()), "no detail in {problem:#}");
        problem
    }
}
