//! The only code with SQL: one SQLite file, with one writer and several readers.

mod applies;
mod audit;
mod bodies;
mod columns;
mod drift;
mod holds;
mod hooks;
mod inventory;
mod keys;
mod maintenance;
mod outbox;
mod plans;
mod redaction;
mod revisions;
mod stacks;
mod tokens;
mod vault;

use std::{
    collections::HashMap,
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
pub use applies::Idempotency;
pub use audit::AuditFilter;
pub use bodies::Bodies;
pub use drift::{DriftFilter, DriftUpdate, OpenDrift};
pub use inventory::{Commit, Entry, Extent, Holding, Within};
pub use keys::KeySource;
pub use maintenance::{Retention, backup};
pub use outbox::{Cursors, Outgoing};
use parking_lot::Mutex;
pub use plans::{PlanFilter, StoredPlan};
pub use revisions::ObjectVersion;
use sqlx::{
    Sqlite, SqlitePool,
    sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::watch;
use vault::Vault;

use crate::{
    files::write_private,
    model::{Code, Digest, Error, Inventory, Result},
    object::StackName,
};

pub const DATABASE_FILE: &str = "kubeplan.db";

type Transaction = sqlx::Transaction<'static, Sqlite>;

pub struct Store {
    writer: SqlitePool,
    reader: SqlitePool,
    vault: Vault,
    /// Each stack's latest inventory, shared by plans and the monitor.
    inventories: Mutex<HashMap<StackName, Arc<Inventory>>>,
    committed: watch::Sender<()>,
    queued: watch::Sender<()>,
    _lock: File,
}

/// Part of a list: at most `limit` items that come after `cursor`.
#[derive(Clone, Debug)]
pub struct Window {
    pub cursor: Option<String>,
    pub limit: u32,
}

impl Store {
    /// Opens the database in `directory`, making and migrating it as needed.
    pub async fn open(directory: &Path, key: &KeySource) -> anyhow::Result<Self> {
        let shown = directory.display();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .with_context(|| format!("cannot make {shown}"))?;
        let lock = File::create(directory.join("lock")).with_context(|| format!("cannot write in {shown}"))?;
        if lock.try_lock().is_err() {
            bail!("another kubeplan is using {shown}; stop it first, or use another --data-dir");
        }
        let file = directory.join(DATABASE_FILE);
        if !file.exists() {
            tracing::info!(file = %file.display(), "there is no database, so a new one is made");
            write_private(&file, b"")?;
        }
        let options = SqliteConnectOptions::new().filename(&file).busy_timeout(Duration::from_secs(10));
        let writing = options
            .clone()
            .auto_vacuum(SqliteAutoVacuum::Incremental)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", "8388608");
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
        };
        let writer = pool(1).connect_with(writing).await.with_context(|| format!("cannot open {}", file.display()))?;
        sqlx::migrate!()
            .run(&writer)
            .await
            .context("cannot migrate the database; was it written by a newer kubeplan?")?;
        let vault = keys::unlock(&writer, directory, key).await?;
        let reader = pool(4).connect_with(options.read_only(true)).await?;
        Ok(Self {
            writer,
            reader,
            vault,
            inventories: Mutex::default(),
            committed: watch::Sender::new(()),
            queued: watch::Sender::new(()),
            _lock: lock,
        })
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1 FROM keys").execute(&self.reader).await?;
        Ok(())
    }

    pub fn digest(&self, bytes: &[u8]) -> Digest {
        self.vault.digest(bytes)
    }

    /// Wakes after each transaction, for tasks that follow the audit log or drift.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.committed.subscribe()
    }

    /// Wakes when a delivery or a message has been queued.
    pub fn queued(&self) -> watch::Receiver<()> {
        self.queued.subscribe()
    }

    async fn commit_queued(&self, transaction: Transaction) -> Result<()> {
        self.commit(transaction).await.map(|()| self.queued.send_replace(()))
    }

    async fn begin(&self) -> Result<Transaction> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    async fn commit(&self, transaction: Transaction) -> Result<()> {
        transaction.commit().await?;
        self.committed.send_replace(());
        Ok(())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_IOERR: u32 = 10;
        const SQLITE_FULL: u32 = 13;
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        match (&error, code.map(|code| code & 0xff)) {
            (_, Some(SQLITE_IOERR | SQLITE_FULL)) => {
                tracing::error!(%error, "the database cannot be written");
                Code::StorageUnavailable
                    .because("The disk that holds kubeplan's database is full or failing. Make room, and try again.")
            }
            (sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed, _) => {
                Code::Overloaded.because("The database is busy. Try again.")
            }
            _ => Self::internal(error),
        }
    }
}

impl Window {
    /// One more than was asked for, which shows whether another page follows.
    pub fn peeking(&self) -> Self {
        Self { cursor: self.cursor.clone(), limit: self.limit.saturating_add(1) }
    }
}
