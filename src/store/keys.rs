//! The data key: where it comes from, and its rotation.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use sqlx::{AssertSqlSafe, SqlitePool};

use super::{
    Store,
    vault::{Key, Vault},
};
use crate::{
    crypto::random,
    files::{read_text, write_private},
};

const KEY_FILE: &str = "key";
/// Holds the new key while a rotation is under way, so that a crash at any point loses neither.
const NEXT_KEY_FILE: &str = "key.next";

#[derive(Clone, Default)]
pub enum KeySource {
    /// A file in the data directory, made with the database.
    #[default]
    DataDirectory,
    File(PathBuf),
    Text(String),
}

impl KeySource {
    fn read(&self, directory: &Path) -> anyhow::Result<Key> {
        let (text, origin) = match self {
            Self::Text(text) => (text.clone(), "KUBEPLAN_KEY".to_owned()),
            Self::DataDirectory => return Self::File(directory.join(KEY_FILE)).read(directory),
            Self::File(path) => (read_text(path)?, path.display().to_string()),
        };
        let bytes = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| Key::try_from(bytes).ok());
        bytes.ok_or_else(|| anyhow!("{origin} holds no key, which is 32 bytes in base64"))
    }

    fn read_new(&self, directory: &Path) -> anyhow::Result<Key> {
        self.read(directory).context("a new key is needed; make one with `openssl rand -base64 32`")
    }
}

fn generate(path: &Path) -> anyhow::Result<Key> {
    let key = random()?;
    write_private(path, (BASE64_STANDARD.encode(key) + "\n").as_bytes())?;
    Ok(key)
}

pub(super) async fn unlock(writer: &SqlitePool, directory: &Path, source: &KeySource) -> anyhow::Result<Vault> {
    let own_file = matches!(source, KeySource::DataDirectory).then(|| directory.join(KEY_FILE));
    let Some(sealed) = sqlx::query_scalar::<_, Vec<u8>>("SELECT sealed FROM keys").fetch_optional(writer).await? else {
        let key = own_file
            .filter(|file| !file.exists())
            .map_or_else(|| source.read_new(directory), |file| generate(&file))?;
        let vault = Vault::new(&key, random()?);
        sqlx::query("INSERT INTO keys (id, sealed) VALUES (1, ?)")
            .bind(vault.seal_bytes(&vault.digest_key)?)
            .execute(writer)
            .await?;
        return Ok(vault);
    };
    let open = |key: Key| Some(Vault::new(&key, Vault::new(&key, Key::default()).try_open(&sealed)?.try_into().ok()?));
    let next = directory.join(NEXT_KEY_FILE);
    if let Some(vault) = KeySource::File(next.clone()).read(directory).ok().and_then(open) {
        fs::rename(next, directory.join(KEY_FILE))?;
        return Ok(vault);
    }
    open(source.read(directory).context("the database is encrypted; restore its key file, or supply the key")?)
        .ok_or_else(|| anyhow!("this is not the key that the database in {} was encrypted with", directory.display()))
}

impl Store {
    /// Encrypts everything again with `new`, in one transaction, and closes the store.
    pub async fn rotate_key(self, directory: &Path, new: &KeySource) -> anyhow::Result<()> {
        let next = directory.join(NEXT_KEY_FILE);
        let key = if matches!(new, KeySource::DataDirectory) { generate(&next)? } else { new.read_new(directory)? };
        let vault = Vault::new(&key, self.vault.digest_key);
        if self.vault.try_open(&vault.seal_bytes(b"")?).is_some() {
            bail!("the new key is the same as the old one");
        }
        let mut transaction = self.begin().await?;
        let tables = "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'sealed'";
        for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut *transaction).await? {
            let rows = AssertSqlSafe(format!("SELECT rowid FROM {table}"));
            for row in sqlx::query_scalar::<_, i64>(rows).fetch_all(&mut *transaction).await? {
                let read = AssertSqlSafe(format!("SELECT sealed FROM {table} WHERE rowid = ?"));
                let sealed: Vec<u8> = sqlx::query_scalar(read).bind(row).fetch_one(&mut *transaction).await?;
                let write = AssertSqlSafe(format!("UPDATE {table} SET sealed = ? WHERE rowid = ?"));
                let resealed = vault.seal_bytes(&self.vault.open_bytes(&sealed)?)?;
                sqlx::query(write).bind(resealed).bind(row).execute(&mut *transaction).await?;
            }
        }
        transaction.commit().await?;
        // Free pages would keep what the old key opens.
        sqlx::query("VACUUM").execute(&self.writer).await?;
        self.close().await;
        match new {
            KeySource::DataDirectory => fs::rename(next, directory.join(KEY_FILE))?,
            _ if directory.join(KEY_FILE).exists() => fs::remove_file(directory.join(KEY_FILE))?,
            _ => {}
        }
        Ok(())
    }
}
