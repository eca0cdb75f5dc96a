//! The audit log.

use sqlx::{QueryBuilder, Row, sqlite::SqliteRow};

use super::{Store, Transaction, Window};
use crate::{
    model::{AuditAction, AuditEntry, Result, Time},
    object::StackName,
};

#[derive(Default)]
pub struct AuditFilter {
    pub stack: Option<StackName>,
    pub actor: Option<String>,
    pub action: Option<AuditAction>,
    pub since: Option<Time>,
}

fn entry(row: SqliteRow) -> sqlx::Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.try_get("id")?,
        at: row.try_get("at")?,
        action: row.try_get("action")?,
        actor: row.try_get("actor")?,
        via: row.try_get("via")?,
        stack: row.try_get("stack")?,
        subject: row.try_get("subject")?,
        detail: row.try_get("detail")?,
    })
}

impl Store {
    pub(super) async fn audit(transaction: &mut Transaction, entry: AuditEntry) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO audit (at, action, actor, via, stack, subject, detail) VALUES (?, ?, ?, ?, ?, ?, ?)",
        );
        let insert = insert.bind(entry.at).bind(entry.action).bind(entry.actor).bind(entry.via).bind(entry.stack);
        insert.bind(entry.subject).bind(entry.detail).execute(&mut **transaction).await?;
        Ok(())
    }

    pub(super) async fn commit_audited(&self, mut transaction: Transaction, entry: AuditEntry) -> Result<()> {
        Self::audit(&mut transaction, entry).await?;
        self.commit(transaction).await
    }

    /// Records something that changes nothing else.
    pub async fn record(&self, entry: AuditEntry) -> Result<()> {
        self.commit_audited(self.begin().await?, entry).await
    }

    /// The entries after the one numbered `id`, oldest first.
    pub async fn audit_after(&self, id: i64, limit: u32) -> Result<Vec<AuditEntry>> {
        let rows = sqlx::query("SELECT * FROM audit WHERE id > ? ORDER BY id LIMIT ?").bind(id).bind(limit);
        Ok(rows.try_map(entry).fetch_all(&self.reader).await?)
    }

    /// Newest first.
    pub async fn audit_log(&self, filter: &AuditFilter, window: &Window) -> Result<Vec<AuditEntry>> {
        let mut query = QueryBuilder::new("SELECT * FROM audit WHERE TRUE");
        let (stack, action) =
            (filter.stack.as_ref().map(ToString::to_string), filter.action.map(|action| action.to_string()));
        for (column, value) in [("stack", &stack), ("actor", &filter.actor), ("action", &action)] {
            if let Some(value) = value {
                query.push(format_args!(" AND {column} = ")).push_bind(value);
            }
        }
        if let Some(since) = filter.since {
            query.push(" AND at >= ").push_bind(since);
        }
        if let Some(cursor) = &window.cursor {
            query.push(" AND id < CAST(").push_bind(cursor).push(" AS INTEGER)");
        }
        Ok(query
            .push(" ORDER BY id DESC LIMIT ")
            .push_bind(window.limit)
            .build()
            .try_map(entry)
            .fetch_all(&self.reader)
            .await?)
    }
}
