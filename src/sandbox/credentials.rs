//! The keys, tokens and kubeconfigs in a sandbox's directory. Keys and tokens are made once and
//! kept, so that a later start serves the same cluster to the same clients.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, anyhow};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;

pub(super) const CERTIFICATE: &str = "serving.crt";
pub(super) const SERVING_KEY: &str = "serving.key";
pub(super) const ACCOUNT_KEY: &str = "accounts.key";
pub(super) const ACCOUNT_PUBLIC_KEY: &str = "accounts.pub";
pub(super) const TOKENS: &str = "tokens.csv";

pub(super) struct Credentials {
    /// Self-signed, so clients trust it as its own authority.
    pub certificate: String,
    pub admin_token: String,
    pub tenant_token: String,
}

impl Credentials {
    pub fn keep_in(directory: &Path) -> Result<Self> {
        let key = |name| -> Result<KeyPair> {
            let pem = kept(&directory.join(name), || Ok(KeyPair::generate()?.serialize_pem()))?;
            KeyPair::from_pem(&pem).with_context(|| format!("{} is not a key", directory.join(name).display()))
        };
        // The API server cannot derive the public half from an EC key in PKCS #8.
        write(&directory.join(ACCOUNT_PUBLIC_KEY), &key(ACCOUNT_KEY)?.public_key_pem())?;
        let certificate = kept(&directory.join(CERTIFICATE), || {
            let names = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
            Ok(names.self_signed(&key(SERVING_KEY)?)?.pem())
        })?;
        let admin_token = kept(&directory.join("admin.token"), new_token)?;
        let tenant_token = kept(&directory.join("tenant.token"), new_token)?;
        let users = format!("{admin_token},admin,admin,system:masters\n{tenant_token},tenant,tenant\n");
        write(&directory.join(TOKENS), &users)?;
        Ok(Self { certificate, admin_token, tenant_token })
    }
}

pub(super) fn write_kubeconfig(file: &Path, server: &str, token: &str) -> Result<()> {
    let authority = file.with_file_name(CERTIFICATE);
    let authority = authority.to_str().context("the sandbox's directory needs a name in UTF-8")?;
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority": authority}}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
    });
    write(file, &format!("{config:#}\n"))
}

fn new_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("no randomness: {error}"))?;
    Ok(hex::encode(bytes))
}

fn kept(file: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if !file.exists() {
        write(file, &make()?)?;
    }
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

/// Whole or not at all, and for the owner only.
fn write(file: &Path, text: &str) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(file)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", file.display()))
}
