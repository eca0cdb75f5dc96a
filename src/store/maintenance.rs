//! Keeping the database bounded, and copying it.

use std::path::Path;

use anyhow::{Context, bail};
use serde::Deserialize;
use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use super::{DATABASE_FILE, Store};
use crate::model::{Delivery, Period, Result, Time};

/// How long history is kept. Counts are for each stack.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Plans and applies.
    pub plans: Period,
    pub plan_count: u32,
    pub revision_count: u32,
    pub drift_events: Period,
    pub drift_event_count: u32,
    pub audit: Period,
    /// Hooks' deliveries and subscriptions' messages that have ended. Their count is for each of those.
    pub deliveries: Period,
    pub delivery_count: u32,
    /// How often the rest is removed.
    pub interval: Period,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            plans: Period::days(30),
            plan_count: 500,
            revision_count: 100,
            drift_events: Period::days(90),
            drift_event_count: 10_000,
            audit: Period::days(365),
            deliveries: Period::days(30),
            delivery_count: 500,
            interval: Period::seconds(3600),
        }
    }
}

impl Store {
    /// Removes what is past retention. The current revision, open drift with its history, and an
    /// apply that is running or in doubt always stay.
    pub async fn prune(&self, retention: &Retention) -> Result<()> {
        let now = Time::now();
        // A signature may be dated one window ahead, and then holds for one more. The third is to spare.
        let replayable = (0..3).fold(now, |time, _| time.minus(Delivery::REPLAY_WINDOW));
        let statements = [
            (
                "DELETE FROM applies WHERE status <> 'running' AND in_doubt = 0 AND (started_at < ?1 OR id IN (
                     SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY stack ORDER BY id DESC) AS n FROM applies) WHERE n > ?2))",
                now.minus(retention.plans),
                retention.plan_count,
            ),
            (
                "DELETE FROM plans WHERE NOT EXISTS (SELECT 1 FROM applies a WHERE a.plan = plans.id) AND (created_at < ?1 OR id IN (
                     SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY stack, state ORDER BY id DESC) AS n FROM plans) WHERE n > ?2))",
                now.minus(retention.plans),
                retention.plan_count,
            ),
            (
                "DELETE FROM revisions WHERE number <= (SELECT revision FROM stacks WHERE name = stack) - ?2",
                now,
                retention.revision_count.max(1),
            ),
            // What the oldest revision replaced stays, or its changes would read as creations.
            (
                "DELETE FROM objects WHERE until < (SELECT MIN(number) FROM revisions r WHERE r.stack = objects.stack)",
                now,
                0,
            ),
            ("DELETE FROM bodies WHERE digest NOT IN (SELECT manifest FROM objects UNION SELECT snapshot FROM objects)", now, 0),
            (
                "DELETE FROM drift_events WHERE NOT EXISTS (
                     SELECT 1 FROM drift d WHERE d.stack = drift_events.stack AND d.key = drift_events.key AND d.since = drift_events.at)
                 AND (at < ?1 OR id IN (
                     SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY stack ORDER BY id DESC) AS n FROM drift_events) WHERE n > ?2))",
                now.minus(retention.drift_events),
                retention.drift_event_count,
            ),
            ("DELETE FROM holds WHERE expires_at < ?1", now, 0),
            ("DELETE FROM audit WHERE at < ?1", now.minus(retention.audit), 0),
            // A delivery is what tells a repeat, so it stays for as long as a signature could be replayed.
            (
                "DELETE FROM deliveries WHERE status NOT IN ('queued', 'running') AND received_at < ?3
                 AND (received_at < ?1 OR id IN (
                     SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY hook ORDER BY id DESC) AS n FROM deliveries) WHERE n > ?2))",
                now.minus(retention.deliveries),
                retention.delivery_count,
            ),
            (
                "DELETE FROM outbox WHERE status <> 'pending' AND (created_at < ?1 OR id IN (
                     SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY subscription ORDER BY id DESC) AS n FROM outbox) WHERE n > ?2))",
                now.minus(retention.deliveries),
                retention.delivery_count,
            ),
            ("DELETE FROM hold_notices WHERE hold NOT IN (SELECT id FROM holds)", now, 0),
            ("PRAGMA incremental_vacuum", now, 0),
        ];
        // Each is its own transaction, so that an apply never waits for all of them.
        for (statement, cutoff, count) in statements {
            sqlx::query(statement).bind(cutoff).bind(count).bind(replayable).execute(&self.writer).await?;
        }
        Ok(())
    }
}

/// Copies the database in `directory` to a new file, consistently, while the service runs.
pub async fn backup(directory: &Path, to: &Path) -> anyhow::Result<()> {
    if to.is_dir() {
        bail!("{} is a folder; name the file to make", to.display());
    }
    if to.exists() {
        bail!("{} exists already; a backup never overwrites a file", to.display());
    }
    let source = directory.join(DATABASE_FILE);
    anyhow::ensure!(source.exists(), "there is no database in {}", directory.display());
    let options = SqliteConnectOptions::new().filename(&source).read_only(true);
    let mut connection = options.connect().await.with_context(|| format!("cannot open {}", source.display()))?;
    let folder = to.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let partial =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    sqlx::query("VACUUM INTO ?").bind(partial.path().to_string_lossy()).execute(&mut connection).await?;
    connection.close().await?;
    partial.as_file().sync_all()?;
    partial.persist_noclobber(to)?;
    Ok(())
}
