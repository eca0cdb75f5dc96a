//! The history of a stack and of its objects.

use std::sync::Arc;

use sqlx::Row;

use super::{Store, Window, columns::Json, inventory::held};
use crate::{
    model::{Held, Result, Revision},
    object::StackName,
};

/// An object as a run of revisions had it.
pub struct ObjectVersion {
    pub held: Arc<Held>,
    pub since: u32,
    /// The first revision that no longer had it.
    pub until: Option<u32>,
}

impl Store {
    pub async fn revision(&self, stack: &StackName, number: u32) -> Result<Option<Revision>> {
        let record =
            sqlx::query_scalar("SELECT record FROM revisions WHERE stack = ? AND number = ?").bind(stack).bind(number);
        Ok(record.fetch_optional(&self.reader).await?.map(|Json(revision)| revision))
    }

    /// Newest first.
    pub async fn revisions(&self, stack: &StackName, window: &Window) -> Result<Vec<Revision>> {
        let records = sqlx::query_scalar(
            "SELECT record FROM revisions WHERE stack = ?1 AND (?2 IS NULL OR number < CAST(?2 AS INTEGER)) ORDER BY number DESC LIMIT ?3",
        );
        let records = records.bind(stack).bind(&window.cursor).bind(window.limit).fetch_all(&self.reader).await?;
        Ok(records.into_iter().map(|Json(revision)| revision).collect())
    }

    /// Every stored version of the stack's objects that are called `name`, oldest first.
    pub async fn object_versions(&self, stack: &StackName, name: &str) -> Result<Vec<ObjectVersion>> {
        let rows =
            sqlx::query("SELECT * FROM objects WHERE stack = ?1 AND substr(key, -length(?2)) = ?2 ORDER BY since");
        let version =
            |row| Ok(ObjectVersion { held: held(&row)?.1, since: row.try_get("since")?, until: row.try_get("until")? });
        Ok(rows.bind(stack).bind(format!("/{name}")).try_map(version).fetch_all(&self.reader).await?)
    }
}
