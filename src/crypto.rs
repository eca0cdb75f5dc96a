//! The one cryptography provider of the process, and its randomness.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

use crate::model::{Error, Result};

/// Makes ring the default, which kube and reqwest need before they build a client.
#[expect(deprecated, reason = "kube uses ring, and rustls must be built with one provider only")]
pub fn install_provider() -> Arc<CryptoProvider> {
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if a provider is installed already.
    let _ = provider.clone().install_default();
    provider.into()
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(bytes)
}
