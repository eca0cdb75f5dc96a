//! Webhook signatures: Standard Webhooks in both directions, and the plain HMAC of git hosts.
//! Every comparison takes constant time.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::{crypto::random, model::Result};

const PREFIX: &str = "whsec_";

/// A Standard Webhooks secret.
pub struct SigningKey(hmac::Key);

impl SigningKey {
    /// A new secret, in the form that [`Self::parse`] reads.
    pub fn generate() -> Result<String> {
        Ok(format!("{PREFIX}{}", BASE64_STANDARD.encode(random::<32>()?)))
    }

    /// Reads `whsec_` and 24 to 64 bytes in base64.
    pub fn parse(secret: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(secret.strip_prefix(PREFIX)?).ok()?;
        (24..=64).contains(&bytes.len()).then(|| Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    /// The value of `webhook-signature`.
    pub fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mut context = hmac::Context::with_key(&self.0);
        context.update(format!("{id}.{timestamp}.").as_bytes());
        context.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(context.sign()))
    }

    /// Whether any of `signatures` is right. A sender lists several while it changes its secret.
    pub fn verifies(&self, id: &str, timestamp: i64, body: &[u8], signatures: &str) -> bool {
        let right = self.sign(id, timestamp, body);
        signatures.split(' ').any(|given| is_same_secret(given, &right))
    }
}

/// Whether `signature` is the HMAC-SHA256 of `body` in hexadecimal, with the secret's text as the key.
pub fn is_hex_signature(secret: &str, body: &[u8], signature: &str) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    hex::decode(signature).is_ok_and(|tag| hmac::verify(&key, body, &tag).is_ok())
}

pub fn is_same_secret(given: &str, right: &str) -> bool {
    given.as_bytes().ct_eq(right.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_in_githubs_manual_verifies() {
        let signature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(is_hex_signature("It's a Secret to Everybody", b"Hello, World!", signature));
        assert!(!is_hex_signature("It's a Secret to Everybody", b"Hello, World?", signature));
        assert!(!is_hex_signature("It's a Secret to Everybody", b"Hello, World!", ""));
    }
}
