//! Holds. One that has expired is simply no longer returned.

use super::{Store, columns::Json};
use crate::{
    model::{AuditEntry, Hold, Id, Result, Time},
    object::StackName,
};

impl Store {
    pub async fn insert_hold(&self, hold: &Hold, entry: AuditEntry) -> Result<()> {
        let mut transaction = self.begin().await?;
        let insert = sqlx::query("INSERT INTO holds (id, stack, expires_at, record) VALUES (?, ?, ?, ?)");
        insert
            .bind(hold.id)
            .bind(&hold.stack)
            .bind(hold.expires_at)
            .bind(Json(hold))
            .execute(&mut *transaction)
            .await?;
        self.commit_audited(transaction, entry).await
    }

    /// The holds in force on one stack, or on all, oldest first.
    pub async fn holds(&self, stack: Option<&StackName>) -> Result<Vec<Hold>> {
        let records = sqlx::query_scalar(
            "SELECT record FROM holds WHERE (?1 IS NULL OR stack = ?1) AND expires_at > ?2 ORDER BY id",
        );
        Ok(records
            .bind(stack)
            .bind(Time::now())
            .fetch_all(&self.reader)
            .await?
            .into_iter()
            .map(|Json(hold)| hold)
            .collect())
    }

    /// Says whether there was such a hold.
    pub async fn lift_hold(&self, stack: &StackName, id: Id, entry: AuditEntry) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let delete = sqlx::query("DELETE FROM holds WHERE stack = ? AND id = ?").bind(stack).bind(id);
        if delete.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        self.commit_audited(transaction, entry).await.map(|()| true)
    }
}
