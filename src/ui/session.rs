//! Sessions, and the cookies that name them.
//!
//! A session only remembers a token, which is checked again on every request: it has no rights of
//! its own. Sessions are kept in memory, so that no token's secret reaches a disk.

use std::collections::HashMap;

use http::{HeaderMap, header};
use parking_lot::Mutex;

use crate::{
    auth::generate_secret,
    config::Config,
    model::{Period, Result, Time},
};

const LIFETIME: Period = Period::seconds(12 * 3600);
/// One more ends that token's oldest session, so nobody can crowd out the sessions of others.
const MAX_PER_TOKEN: usize = 100;

#[derive(Clone)]
pub struct Session {
    pub token: String,
    /// What every form of this session must send back.
    pub csrf: String,
    expires_at: Time,
}

pub struct Sessions {
    /// Hashed, so that the time of a look-up says nothing about an id.
    by_id: Mutex<HashMap<blake3::Hash, Session>>,
    is_https: bool,
}

#[derive(Clone, Copy)]
pub enum Cookie {
    Session,
    /// Ties the sign-in form to the browser that asked for it.
    SignIn,
}

impl Sessions {
    pub fn new(config: &Config) -> Self {
        let is_proxied = config.public_url.as_ref().is_some_and(|url| url.starts_with("https://"));
        Self { by_id: Mutex::default(), is_https: config.tls.is_some() || is_proxied }
    }

    /// Returns the new session's id.
    pub fn begin(&self, token: &str, now: Time) -> Result<String> {
        let (id, csrf) = (generate_secret("")?, generate_secret("")?);
        let mut by_id = self.by_id.lock();
        by_id.retain(|_, session| session.expires_at > now);
        let siblings = by_id.iter().filter(|(_, session)| session.token == token);
        let siblings: Vec<_> = siblings.map(|(id, session)| (session.expires_at, *id)).collect();
        if siblings.len() >= MAX_PER_TOKEN
            && let Some((_, oldest)) = siblings.iter().min_by_key(|(expires_at, _)| *expires_at)
        {
            by_id.remove(oldest);
        }
        let session = Session { token: token.to_owned(), csrf, expires_at: now.plus(LIFETIME) };
        by_id.insert(blake3::hash(id.as_bytes()), session);
        Ok(id)
    }

    pub fn find(&self, id: &str, now: Time) -> Option<Session> {
        self.by_id.lock().get(&blake3::hash(id.as_bytes())).filter(|session| session.expires_at > now).cloned()
    }

    /// Ends the session that a request names, if it names one.
    pub fn end(&self, headers: &HeaderMap) {
        if let Some(id) = self.read(Cookie::Session, headers) {
            self.by_id.lock().remove(&blake3::hash(id.as_bytes()));
        }
    }

    /// A browser takes a `__Host-` cookie from this very host only, and not from a sibling domain.
    fn name(&self, cookie: Cookie) -> String {
        let name = match cookie {
            Cookie::Session => "kubeplan-session",
            Cookie::SignIn => "kubeplan-sign-in",
        };
        if self.is_https { format!("__Host-{name}") } else { name.to_owned() }
    }

    pub fn read<'h>(&self, cookie: Cookie, headers: &'h HeaderMap) -> Option<&'h str> {
        let name = self.name(cookie);
        let pairs = headers.get_all(header::COOKIE).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b';'));
        pairs
            .filter_map(|pair| std::str::from_utf8(pair).ok()?.trim().split_once('='))
            .find_map(|(given, value)| (given == name && !value.is_empty()).then_some(value))
    }

    /// The header that sets a cookie or, with no value, removes it. It is `Lax` so that a link from a
    /// pull request or a chat opens signed in; no GET changes anything.
    pub fn write(&self, cookie: Cookie, value: Option<&str>) -> [(header::HeaderName, String); 1] {
        let (name, secure) = (self.name(cookie), if self.is_https { "; Secure" } else { "" });
        let (value, age) = value.map_or(("", 0), |value| (value, LIFETIME.duration().as_secs()));
        [(header::SET_COOKIE, format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}"))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_with_its_lifetime() {
        let (sessions, start) = (Sessions::new(&Config::default()), Time::now());
        let id = sessions.begin("token", start).unwrap();
        assert!(sessions.find(&id, start.plus(LIFETIME).minus(Period::seconds(1))).is_some());
        assert!(sessions.find(&id, start.plus(LIFETIME)).is_none());
    }

    #[test]
    fn too_many_sessions_end_only_that_tokens_oldest() {
        let (sessions, start) = (Sessions::new(&Config::default()), Time::now());
        let other = sessions.begin("other", start).unwrap();
        let begin = |second| sessions.begin("busy", start.plus(Period::seconds(second))).unwrap();
        let ids: Vec<_> = (0..=MAX_PER_TOKEN as u64).map(begin).collect();
        assert!(sessions.find(&ids[0], start).is_none());
        assert!(ids[1..].iter().chain([&other]).all(|id| sessions.find(id, start).is_some()));
    }
}
