//! Tokens. Only a hash of each secret is kept.

use super::{Store, Window, columns::Json};
use crate::model::{AuditEntry, Name, Result, Token};

impl Store {
    /// Says whether the name was free.
    pub async fn insert_token(&self, token: &Token, secret: &str, entry: AuditEntry) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let insert = sqlx::query("INSERT INTO tokens (name, hash, record) VALUES (?, ?, ?) ON CONFLICT DO NOTHING");
        let insert = insert.bind(&token.name).bind(self.digest(secret.as_bytes())).bind(Json(token));
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        self.commit_audited(transaction, entry).await.map(|()| true)
    }

    pub async fn token_by_secret(&self, secret: &str) -> Result<Option<Token>> {
        let record =
            sqlx::query_scalar("SELECT record FROM tokens WHERE hash = ?").bind(self.digest(secret.as_bytes()));
        Ok(record.fetch_optional(&self.reader).await?.map(|Json(token)| token))
    }

    pub async fn token(&self, name: &Name) -> Result<Option<Token>> {
        let record = sqlx::query_scalar("SELECT record FROM tokens WHERE name = ?").bind(name);
        Ok(record.fetch_optional(&self.reader).await?.map(|Json(token)| token))
    }

    /// By name.
    pub async fn tokens(&self, window: &Window) -> Result<Vec<Token>> {
        let records =
            sqlx::query_scalar("SELECT record FROM tokens WHERE ?1 IS NULL OR name > ?1 ORDER BY name LIMIT ?2");
        let records = records.bind(&window.cursor).bind(window.limit).fetch_all(&self.reader).await?;
        Ok(records.into_iter().map(|Json(token)| token).collect())
    }

    /// Says whether there was such a token.
    pub async fn revoke_token(&self, name: &Name, entry: AuditEntry) -> Result<bool> {
        let mut transaction = self.begin().await?;
        if sqlx::query("DELETE FROM tokens WHERE name = ?").bind(name).execute(&mut *transaction).await?.rows_affected()
            == 0
        {
            return Ok(false);
        }
        self.commit_audited(transaction, entry).await.map(|()| true)
    }
}
