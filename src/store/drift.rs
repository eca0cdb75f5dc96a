//! Open drift, and its history.

use std::collections::{BTreeSet, HashMap};

use sqlx::{QueryBuilder, Sqlite};

use super::{Store, Window, columns::Json};
use crate::{
    model::{Drift, DriftEvent, Result, Time, Transition},
    object::{StackName, kinds},
};

pub struct OpenDrift {
    pub stack: StackName,
    pub since: Time,
    pub drift: Drift,
}

impl OpenDrift {
    pub fn cursor(&self) -> String {
        format!("{} {}", self.stack, self.drift.object.key().as_str())
    }
}

pub struct DriftUpdate<'u> {
    pub stack: &'u StackName,
    pub transition: Transition,
    pub drift: &'u Drift,
}

#[derive(Default)]
pub struct DriftFilter {
    /// Absent means all.
    pub stacks: Option<Vec<StackName>>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub manager: Option<String>,
    pub since: Option<Time>,
}

impl DriftFilter {
    pub fn stack(stack: &StackName) -> Self {
        Self { stacks: Some(vec![stack.clone()]), ..Self::default() }
    }

    fn push(&self, query: &mut QueryBuilder<Sqlite>, time_column: &str) {
        match self.stacks.as_deref() {
            None => query.push(" WHERE TRUE"),
            Some([stack]) => query.push(" WHERE stack = ").push_bind(stack),
            Some(stacks) => {
                query.push(" WHERE stack IN (SELECT value FROM json_each(").push_bind(Json(stacks)).push("))")
            }
        };
        if let Some(kind) = &self.kind {
            query
                .push(" AND lower(kind) IN (SELECT value FROM json_each(")
                .push_bind(Json(kinds::meant_by(kind)))
                .push("))");
        }
        for (column, value) in [("namespace", &self.namespace), ("name", &self.name)] {
            if let Some(value) = value {
                query.push(format_args!(" AND {column} = ")).push_bind(value);
            }
        }
        if let Some(manager) = &self.manager {
            query.push(" AND ").push_bind(manager).push(" IN (SELECT value FROM json_each(managers))");
        }
        if let Some(since) = self.since {
            query.push(format_args!(" AND {time_column} >= ")).push_bind(since);
        }
    }
}

impl Store {
    /// Records what began, changed and ended. Drift of a stack that was just forgotten is dropped.
    pub async fn record_drift(&self, updates: &[DriftUpdate<'_>]) -> Result<()> {
        let sealed = updates.iter().map(|update| self.vault.seal(update.drift)).collect::<Result<Vec<_>>>()?;
        let (now, mut transaction) = (Time::now(), self.begin().await?);
        for (DriftUpdate { stack, transition, drift }, sealed) in updates.iter().zip(sealed) {
            let (object, key) = (&drift.object, drift.object.key());
            let managers: BTreeSet<_> = drift.fields.iter().filter_map(|field| field.manager.as_ref()).collect();
            let open = match transition {
                Transition::Ended => "DELETE FROM drift WHERE stack = ?1 AND key = ?2",
                Transition::Began | Transition::Changed => {
                    "INSERT INTO drift (stack, key, kind, namespace, name, managers, since, sealed)
                     SELECT name, ?2, ?3, ?4, ?5, ?6, ?7, ?8 FROM stacks WHERE name = ?1
                     ON CONFLICT (stack, key) DO UPDATE SET managers = ?6, sealed = ?8"
                }
            };
            let event = "INSERT INTO drift_events (stack, key, kind, namespace, name, managers, at, sealed, transition)
                         SELECT name, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9 FROM stacks WHERE name = ?1";
            for statement in [open, event] {
                let query = sqlx::query(statement)
                    .bind(stack)
                    .bind(&key)
                    .bind(&object.kind)
                    .bind(&object.namespace)
                    .bind(&object.name);
                query.bind(Json(&managers)).bind(now).bind(&sealed).bind(transition).execute(&mut *transaction).await?;
            }
        }
        self.commit(transaction).await
    }

    /// By stack and object.
    pub async fn open_drift(&self, filter: &DriftFilter, window: Option<&Window>) -> Result<Vec<OpenDrift>> {
        let mut query = QueryBuilder::new("SELECT stack, since, sealed FROM drift");
        filter.push(&mut query, "since");
        if let Some((stack, key)) = window.and_then(|window| window.cursor.as_ref()?.split_once(' ')) {
            query.push(" AND (stack, key) > (").push_bind(stack).push(",").push_bind(key).push(")");
        }
        query.push(" ORDER BY stack, key LIMIT ").push_bind(window.map_or(u32::MAX, |window| window.limit));
        let rows: Vec<(StackName, Time, Vec<u8>)> = query.build_query_as().fetch_all(&self.reader).await?;
        rows.into_iter()
            .map(|(stack, since, sealed)| Ok(OpenDrift { stack, since, drift: self.vault.open(&sealed)? }))
            .collect()
    }

    /// How many objects of each stack have drifted.
    pub async fn drift_counts(&self) -> Result<HashMap<StackName, u32>> {
        Ok(sqlx::query_as("SELECT stack, COUNT(*) FROM drift GROUP BY stack")
            .fetch_all(&self.reader)
            .await?
            .into_iter()
            .collect())
    }

    /// Newest first.
    pub async fn drift_events(&self, filter: &DriftFilter, window: &Window) -> Result<Vec<DriftEvent>> {
        let mut query = QueryBuilder::new("SELECT id, stack, at, transition, sealed FROM drift_events");
        filter.push(&mut query, "at");
        if let Some(cursor) = &window.cursor {
            query.push(" AND id < CAST(").push_bind(cursor).push(" AS INTEGER)");
        }
        query.push(" ORDER BY id DESC LIMIT ").push_bind(window.limit);
        self.fetch_drift_events(query).await
    }

    /// When the first and the last event after the one numbered `id` happened.
    pub async fn drift_span_after(&self, id: i64) -> Result<Option<(Time, Time)>> {
        let span = sqlx::query_as("SELECT MIN(at), MAX(at) FROM drift_events WHERE id > ?").bind(id);
        let (first, last): (Option<Time>, Option<Time>) = span.fetch_one(&self.reader).await?;
        Ok(first.zip(last))
    }

    /// The events after the one numbered `id`, oldest first.
    pub async fn drift_events_after(&self, id: i64, limit: u32) -> Result<Vec<DriftEvent>> {
        let mut query = QueryBuilder::new("SELECT id, stack, at, transition, sealed FROM drift_events WHERE id > ");
        query.push_bind(id).push(" ORDER BY id LIMIT ").push_bind(limit);
        self.fetch_drift_events(query).await
    }

    async fn fetch_drift_events(&self, mut query: QueryBuilder<Sqlite>) -> Result<Vec<DriftEvent>> {
        let rows: Vec<(i64, StackName, Time, Transition, Vec<u8>)> =
            query.build_query_as().fetch_all(&self.reader).await?;
        let event = |(id, stack, at, transition, sealed): (_, _, _, _, Vec<u8>)| {
            Ok(DriftEvent { id, stack, at, transition, drift: self.vault.open(&sealed)? })
        };
        rows.into_iter().map(event).collect()
    }
}
