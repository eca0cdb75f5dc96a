//! Who is calling, and what they may do.

mod caller;
mod oidc;
pub mod signing;

use std::sync::Arc;

pub use caller::{Caller, RightsSpec};
pub use oidc::IssuerConfig;
use subtle::ConstantTimeEq;

use crate::{
    crypto::random,
    model::{Actor, Code, Digest, Error, Name, Result, Token},
    store::Store,
};

/// The name under which the admin token acts. No stored token may have it.
pub const ADMIN: &str = "admin";

pub struct Authenticator {
    store: Arc<Store>,
    admin: Digest,
    issuers: Vec<oidc::Issuer>,
}

/// A new secret of 256 random bits, with a prefix that secret scanners can look for.
pub fn generate_secret(prefix: &str) -> Result<String> {
    Ok(format!("{prefix}{}", hex::encode(random::<32>()?)))
}

fn unknown() -> Error {
    Code::Unauthenticated
        .because("The token is unknown, revoked or expired. Send a valid one as `Authorization: Bearer TOKEN`.")
}

impl Authenticator {
    pub fn new(store: Arc<Store>, admin_token: &str, issuers: &[IssuerConfig]) -> anyhow::Result<Self> {
        let issuers = issuers.iter().map(oidc::Issuer::new).collect::<anyhow::Result<_>>()?;
        Ok(Self { admin: store.digest(admin_token.as_bytes()), store, issuers })
    }

    /// `acts_for` is the person that a delegating token names.
    pub async fn authenticate(&self, secret: &str, acts_for: Option<&str>) -> Result<Caller> {
        let caller = if self.store.digest(secret.as_bytes()).0.ct_eq(&self.admin.0).into() {
            Caller::admin()
        } else if let Some(issuer) = oidc::issuer_of(secret, &self.issuers) {
            issuer.verify(secret).await?
        } else {
            holder_of(self.store.token_by_secret(secret).await?).ok_or_else(unknown)?
        };
        match acts_for {
            Some(person) => caller.acting_for(person),
            None => Ok(caller),
        }
    }

    /// The caller that a hook or self-heal runs as, for as long as its token stands.
    pub async fn named(&self, token: &Name, via: &str) -> Result<Caller> {
        let gone = || Code::Forbidden.because(format!("The token {token} does not exist, or has expired."));
        let mut caller = holder_of(self.store.token(token).await?).ok_or_else(gone)?;
        caller.actor.via = Some(via.to_owned());
        Ok(caller)
    }
}

fn holder_of(token: Option<Token>) -> Option<Caller> {
    let token = token.filter(Token::is_valid)?;
    Some(Caller {
        actor: Actor { name: token.name.to_string(), via: None },
        rights: token.rights,
        token: Some(token.name),
    })
}
