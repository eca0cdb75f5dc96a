//! What each stack holds, and the transaction that changes it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use sqlx::{QueryBuilder, Row, sqlite::SqliteRow};

use super::{
    Store, Transaction,
    columns::{BATCH, Json},
};
use crate::{
    cpu,
    model::{
        Apply, AuditEntry, Basis, Digest, Held, Inventory, Plan, Progress, Result, Revision, RevisionOutcome, Stack,
        Summary, Time,
    },
    object::{ClusterName, ObjectKey, Packed, StackName},
};

/// An object that enters an inventory, or changes in it.
#[derive(Clone)]
pub struct Entry {
    pub held: Arc<Held>,
    /// Its manifest and snapshot, unless both are stored already.
    pub bodies: Option<(Packed, Packed)>,
}

impl Entry {
    pub(super) fn addressed_bodies(&self) -> impl Iterator<Item = (Digest, &Packed)> {
        self.bodies
            .iter()
            .flat_map(|(manifest, snapshot)| [(self.held.manifest, manifest), (self.held.snapshot, snapshot)])
    }
}

/// What an apply did, as far as it is known.
pub struct Commit<'c> {
    pub plan: &'c Plan,
    pub entries: &'c [Entry],
    pub removed: &'c [ObjectKey],
    pub summary: Summary,
    pub extent: Extent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Partial,
    /// Everything in the plan was written.
    Complete,
    /// That too, and the stack was partial before, so it gets a revision even if nothing changed.
    Mended,
}

pub enum Within<'w> {
    Namespace(&'w str),
    Kind { group: &'w str, kind: &'w str },
}

/// Objects by the stack that holds them.
pub type Holding = HashMap<ObjectKey, StackName>;

pub(super) fn held(row: &SqliteRow) -> sqlx::Result<(ObjectKey, Arc<Held>)> {
    let key: ObjectKey = row.try_get("key")?;
    let held = Held {
        object: key.at_version(row.try_get("version")?),
        plural: row.try_get("plural")?,
        uid: row.try_get("uid")?,
        resource_version: row.try_get("resource_version")?,
        manifest: row.try_get("manifest")?,
        snapshot: row.try_get("snapshot")?,
        basis: row.try_get::<Option<Json<Basis>>, _>("basis")?.map(|basis| basis.0),
    };
    Ok((key, Arc::new(held)))
}

impl Store {
    /// What the stack held at the revision that `stack` names.
    pub async fn inventory(&self, stack: &Stack) -> Result<Arc<Inventory>> {
        let cached = self.inventories.lock().get(&stack.name).cloned();
        if let Some(inventory) = cached.filter(|inventory| inventory.revision == stack.revision) {
            return Ok(inventory);
        }
        let inventory = Arc::new(self.inventory_at(&stack.name, stack.revision).await?);
        self.remember(&stack.name, &inventory);
        Ok(inventory)
    }

    fn remember(&self, stack: &StackName, inventory: &Arc<Inventory>) {
        let mut inventories = self.inventories.lock();
        if inventory.revision > inventories.get(stack).map_or(0, |known| known.revision) {
            inventories.insert(stack.clone(), inventory.clone());
        }
    }

    pub async fn inventory_at(&self, stack: &StackName, revision: u32) -> Result<Inventory> {
        let rows =
            sqlx::query("SELECT * FROM objects WHERE stack = ?1 AND since <= ?2 AND (until IS NULL OR until > ?2)");
        let rows = rows.bind(stack).bind(revision).try_map(|row| held(&row)).fetch_all(&self.reader).await?;
        Ok(Inventory { revision, objects: rows.into_iter().collect() })
    }

    /// Which stacks hold these objects.
    pub async fn holders(&self, cluster: &ClusterName, keys: &[&ObjectKey]) -> Result<Holding> {
        if keys.is_empty() {
            return Ok(Holding::new());
        }
        let keys: Vec<&str> = keys.iter().map(|key| key.as_str()).collect();
        let rows = sqlx::query_as(
            "SELECT key, stack FROM objects WHERE cluster = ? AND until IS NULL AND key IN (SELECT value FROM json_each(?))",
        );
        Ok(rows.bind(cluster).bind(Json(keys)).fetch_all(&self.reader).await?.into_iter().collect())
    }

    /// Which stacks hold the objects of one namespace, or of one kind.
    pub async fn holders_within(&self, cluster: &ClusterName, within: Within<'_>) -> Result<Holding> {
        let pattern = match within {
            Within::Namespace(namespace) => ObjectKey::new("%", "%", Some(namespace), "%"),
            Within::Kind { group, kind } => ObjectKey::new(group, kind, Some("%"), "%"),
        };
        let rows = sqlx::query_as("SELECT key, stack FROM objects WHERE cluster = ? AND until IS NULL AND key LIKE ?");
        Ok(rows.bind(cluster).bind(pattern).fetch_all(&self.reader).await?.into_iter().collect())
    }

    /// Stores the end of an apply and, if it changed anything, a revision. An object that another
    /// stack held leaves that stack in a revision of its own; those stacks are returned.
    pub async fn commit_apply(
        &self,
        apply: &mut Apply,
        progress: &Progress,
        in_doubt: bool,
        commit: Option<Commit<'_>>,
        entry: Option<AuditEntry>,
    ) -> Result<Vec<StackName>> {
        let commit = commit.filter(|commit| {
            commit.extent == Extent::Mended || !commit.entries.is_empty() || !commit.removed.is_empty()
        });
        let sealed = self.seal_entries(commit.as_ref().map_or(&[], |commit| commit.entries))?;
        let mut transaction = self.begin().await?;
        let mut losers = Vec::new();
        if let Some(commit) = &commit {
            Self::insert_bodies(&mut transaction, &sealed).await?;
            losers = Self::take_from_others(&mut transaction, commit, apply).await?;
            let keys = commit.entries.iter().map(|entry| entry.held.object.key()).chain(commit.removed.iter().cloned());
            let revision = Self::add_revision(&mut transaction, &apply.stack, keys.collect(), commit, apply).await?;
            Self::insert_entries(&mut transaction, commit, revision).await?;
            apply.revision = Some(revision);
        }
        self.write_apply(&mut transaction, apply, Some(progress), in_doubt).await?;
        if let Some(entry) = entry {
            Self::audit(&mut transaction, entry).await?;
        }
        self.commit(transaction).await?;
        if let Some((commit, revision)) = commit.zip(apply.revision) {
            self.advance_cached(&apply.stack, &commit, revision);
        }
        Ok(losers)
    }

    fn seal_entries(&self, entries: &[Entry]) -> Result<Vec<(Digest, Vec<u8>)>> {
        let bodies = entries.iter().flat_map(Entry::addressed_bodies);
        let seal = |(digest, body): (Digest, &Packed)| Ok((digest, self.vault.seal_bytes(body.text().as_bytes())?));
        cpu::for_objects(entries.len(), || bodies.map(seal).collect())
    }

    fn advance_cached(&self, stack: &StackName, commit: &Commit<'_>, revision: u32) {
        let before = self.inventories.lock().get(stack).cloned().unwrap_or_default();
        if before.revision + 1 == revision {
            let mut objects = before.objects.clone();
            objects.extend(commit.entries.iter().map(|entry| (entry.held.object.key(), entry.held.clone())));
            commit.removed.iter().for_each(|key| drop(objects.remove(key)));
            self.remember(stack, &Arc::new(Inventory { revision, objects }));
        } else {
            // A reader may have cached a stack of the same name just as it was forgotten.
            self.inventories.lock().remove(stack);
        }
    }

    async fn take_from_others(
        transaction: &mut Transaction,
        commit: &Commit<'_>,
        apply: &Apply,
    ) -> Result<Vec<StackName>> {
        let keys: Vec<String> =
            commit.entries.iter().map(|entry| entry.held.object.key().as_str().to_owned()).collect();
        let rows = sqlx::query_as(
            "SELECT key, stack FROM objects WHERE cluster = ? AND until IS NULL AND stack <> ? AND key IN (SELECT value FROM json_each(?))",
        );
        let rows: Vec<(ObjectKey, StackName)> =
            rows.bind(&commit.plan.cluster).bind(&apply.stack).bind(Json(keys)).fetch_all(&mut **transaction).await?;
        let mut by_stack: BTreeMap<StackName, Vec<ObjectKey>> = BTreeMap::new();
        rows.into_iter().for_each(|(key, stack)| by_stack.entry(stack).or_default().push(key));
        for (stack, keys) in &by_stack {
            let loss = Commit {
                summary: Summary { release: keys.len(), ..Summary::default() },
                extent: Extent::Complete,
                ..*commit
            };
            Self::add_revision(transaction, stack, keys.clone(), &loss, apply).await?;
        }
        Ok(by_stack.into_keys().collect())
    }

    /// Starts the stack's next revision, in which the present versions of `keys` have ended.
    async fn add_revision(
        transaction: &mut Transaction,
        stack: &StackName,
        keys: Vec<ObjectKey>,
        commit: &Commit<'_>,
        apply: &Apply,
    ) -> Result<u32> {
        let is_own = *stack == apply.stack;
        let number: u32 = sqlx::query_scalar("UPDATE stacks SET revision = revision + 1, namespace = COALESCE(?, namespace) WHERE name = ? RETURNING revision")
            .bind(commit.plan.namespace.as_ref().filter(|_| is_own))
            .bind(stack)
            .fetch_one(&mut **transaction)
            .await?;
        // A change to some objects leaves the rest as complete, or as partial, as they were.
        let complete = commit.extent != Extent::Partial
            && (is_own && commit.plan.whole || {
                let previous = sqlx::query_scalar("SELECT record FROM revisions WHERE stack = ? AND number = ?")
                    .bind(stack)
                    .bind(number - 1);
                let previous: Option<Json<Revision>> = previous.fetch_optional(&mut **transaction).await?;
                previous.is_none_or(|previous| previous.0.outcome == RevisionOutcome::Complete)
            });
        let revision = Revision {
            number,
            created_at: Time::now(),
            actor: apply.actor.clone(),
            labels: if is_own { commit.plan.labels.clone() } else { Default::default() },
            outcome: if complete { RevisionOutcome::Complete } else { RevisionOutcome::Partial },
            plan: commit.plan.id,
            apply: apply.id,
            summary: commit.summary,
        };
        let insert = sqlx::query("INSERT INTO revisions (stack, number, created_at, record) VALUES (?, ?, ?, ?)");
        insert
            .bind(stack)
            .bind(number)
            .bind(revision.created_at)
            .bind(Json(&revision))
            .execute(&mut **transaction)
            .await?;
        let keys: Vec<&str> = keys.iter().map(ObjectKey::as_str).collect();
        let end = sqlx::query(
            "UPDATE objects SET until = ? WHERE stack = ? AND until IS NULL AND key IN (SELECT value FROM json_each(?))",
        );
        end.bind(number).bind(stack).bind(Json(keys)).execute(&mut **transaction).await?;
        Ok(number)
    }

    async fn insert_entries(transaction: &mut Transaction, commit: &Commit<'_>, revision: u32) -> Result<()> {
        for batch in commit.entries.chunks(BATCH) {
            let mut query = QueryBuilder::new(
                "INSERT INTO objects (stack, key, since, cluster, version, plural, uid, resource_version, manifest, snapshot, basis) ",
            );
            query.push_values(batch, |mut row, Entry { held, .. }| {
                row.push_bind(&commit.plan.stack)
                    .push_bind(held.object.key())
                    .push_bind(revision)
                    .push_bind(&commit.plan.cluster);
                row.push_bind(held.object.version())
                    .push_bind(&held.plural)
                    .push_bind(&held.uid)
                    .push_bind(&held.resource_version);
                row.push_bind(held.manifest).push_bind(held.snapshot).push_bind(held.basis.as_ref().map(Json));
            });
            query.build().persistent(false).execute(&mut **transaction).await?;
        }
        Ok(())
    }
}
