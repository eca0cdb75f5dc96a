//! Compression, encryption and keyed digests.

use std::cell::RefCell;

use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::Aead};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    crypto::random,
    model::{Digest, Error, Result},
};

pub type Key = [u8; 32];

/// The first byte of a sealed value: zstd, then XChaCha20-Poly1305, after a 24-byte nonce.
const FORMAT: u8 = 1;

pub struct Vault {
    cipher: XChaCha20Poly1305,
    /// It outlives the data key, so that digests stay valid when that is rotated.
    pub digest_key: Key,
}

thread_local! {
    // Making a context costs more than compressing a small object.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

impl Vault {
    pub fn new(data_key: &Key, digest_key: Key) -> Self {
        Self { cipher: XChaCha20Poly1305::new(data_key.into()), digest_key }
    }

    pub fn digest(&self, bytes: &[u8]) -> Digest {
        let mut digest = Digest([0; 20]);
        blake3::Hasher::new_keyed(&self.digest_key).update(bytes).finalize_xof().fill(&mut digest.0);
        digest
    }

    pub fn seal_bytes(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let compressed =
            COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(plain)).map_err(Error::internal)?;
        let nonce = random::<24>()?;
        let encrypted = self.cipher.encrypt(&nonce.into(), compressed.as_slice()).map_err(Error::internal)?;
        Ok([&[FORMAT][..], &nonce, &encrypted].concat())
    }

    /// Nothing if the key is not the one that sealed it, or it is damaged.
    pub fn try_open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk::<24>()?;
        let compressed = self.cipher.decrypt(nonce.into(), encrypted).ok()?;
        let size = zstd::zstd_safe::get_frame_content_size(&compressed).ok()??.try_into().ok()?;
        DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&compressed, size)).ok()
    }

    pub fn open_bytes(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        self.try_open(sealed).ok_or_else(|| Error::internal("a stored value is damaged"))
    }

    pub fn seal(&self, record: &impl Serialize) -> Result<Vec<u8>> {
        self.seal_bytes(&serde_json::to_vec(record).map_err(Error::internal)?)
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &[u8]) -> Result<T> {
        // serde's own message could quote a secret.
        serde_json::from_slice(&self.open_bytes(sealed)?).map_err(|error| {
            Error::internal(format!(
                "a stored {} cannot be read, at byte {}",
                std::any::type_name::<T>(),
                error.column()
            ))
        })
    }
}
