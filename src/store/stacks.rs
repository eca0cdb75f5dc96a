//! Stacks and their settings.

use sqlx::{Row, sqlite::SqliteRow};

use super::{Store, Transaction, columns::Json};
use crate::{
    model::{AuditEntry, Code, Result, Settings, Stack},
    object::StackName,
};

fn stack(row: SqliteRow) -> sqlx::Result<Stack> {
    Ok(Stack {
        name: row.try_get("name")?,
        cluster: row.try_get("cluster")?,
        cluster_uid: row.try_get("cluster_uid")?,
        namespace: row.try_get("namespace")?,
        revision: row.try_get("revision")?,
        settings: row.try_get::<Json<Settings>, _>("settings")?.0,
        settings_version: row.try_get("settings_version")?,
        created_at: row.try_get("created_at")?,
    })
}

impl Store {
    pub async fn stack(&self, name: &StackName) -> Result<Option<Stack>> {
        Ok(sqlx::query("SELECT * FROM stacks WHERE name = ?")
            .bind(name)
            .try_map(stack)
            .fetch_optional(&self.reader)
            .await?)
    }

    /// Every stack, by name.
    pub async fn stacks(&self) -> Result<Vec<Stack>> {
        Ok(sqlx::query("SELECT * FROM stacks ORDER BY name").try_map(stack).fetch_all(&self.reader).await?)
    }

    pub async fn drifted_stacks_that_heal(&self) -> Result<Vec<Stack>> {
        let rows = sqlx::query(
            "SELECT * FROM stacks WHERE settings LIKE '%\"selfHeal\"%' AND name IN (SELECT stack FROM drift)",
        );
        Ok(rows.try_map(stack).fetch_all(&self.reader).await?)
    }

    /// Stores new settings if those of `stack` are still the latest, and says whether they were.
    pub async fn save_settings(&self, stack: &Stack, settings: &Settings, entry: AuditEntry) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let saved = sqlx::query(
            "INSERT INTO stacks (name, settings, settings_version, created_at) VALUES (?1, ?2, ?3 + 1, ?4)
             ON CONFLICT (name) DO UPDATE SET settings = ?2, settings_version = ?3 + 1 WHERE stacks.settings_version = ?3",
        );
        let saved = saved.bind(&stack.name).bind(Json(settings)).bind(stack.settings_version).bind(stack.created_at);
        if saved.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let added: Vec<_> = settings.sensitive.iter().filter(|rule| !stack.settings.sensitive.contains(rule)).collect();
        self.redact_errors(&mut transaction, &stack.name, &added).await?;
        self.commit_audited(transaction, entry).await.map(|()| true)
    }

    /// Makes the stack if need be, and fixes its cluster if that is still open. Once it has a revision, only
    /// an apply changes its namespace: a plan that was never applied must not move its objects.
    pub(super) async fn bind_stack(transaction: &mut Transaction, stack: &Stack) -> Result<()> {
        let bound = sqlx::query(
            "INSERT INTO stacks (name, cluster, cluster_uid, namespace, created_at) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (name) DO UPDATE SET cluster = COALESCE(stacks.cluster, ?2),
                 cluster_uid = COALESCE(stacks.cluster_uid, ?3), namespace = COALESCE(stacks.namespace, CASE WHEN stacks.revision = 0 THEN ?4 END)
             WHERE stacks.cluster IS NULL OR ?2 IS NULL OR stacks.cluster = ?2",
        );
        let bound = bound
            .bind(&stack.name)
            .bind(&stack.cluster)
            .bind(&stack.cluster_uid)
            .bind(&stack.namespace)
            .bind(stack.created_at);
        match bound.execute(&mut **transaction).await?.rows_affected() {
            0 => Err(Code::Conflict
                .because(format!("Another plan has just put the stack {} on another cluster.", stack.name))),
            _ => Ok(()),
        }
    }

    /// Removes the stack and all its history.
    pub async fn forget_stack(&self, name: &StackName, entry: AuditEntry) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM plans WHERE stack = ?").bind(name).execute(&mut *transaction).await?;
        sqlx::query("DELETE FROM stacks WHERE name = ?").bind(name).execute(&mut *transaction).await?;
        self.commit_audited(transaction, entry).await?;
        self.inventories.lock().remove(name);
        Ok(())
    }
}
