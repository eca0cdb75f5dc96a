//! Hooks, and the queue of deliveries of each.

use super::{Store, Transaction, Window, columns::Json};
use crate::model::{AuditEntry, Code, Delivery, DeliveryStatus, Hook, HookSecrets, Id, Name, Result, Time};

const MAX_QUEUED_PER_HOOK: u32 = 100;

/// The column has the last word on the status, since superseding changes nothing else.
type DeliveryRow = (DeliveryStatus, Vec<u8>);

impl Store {
    /// Says whether the name was free.
    pub async fn insert_hook(&self, hook: &Hook, secrets: &HookSecrets, entry: AuditEntry) -> Result<bool> {
        let insert = sqlx::query("INSERT INTO hooks (name, record, sealed) VALUES (?, ?, ?) ON CONFLICT DO NOTHING");
        let insert = insert.bind(&hook.name).bind(Json(hook)).bind(self.vault.seal(secrets)?);
        let mut transaction = self.begin().await?;
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        self.commit_audited(transaction, entry).await.map(|()| true)
    }

    pub async fn hook(&self, name: &Name) -> Result<Option<(Hook, HookSecrets)>> {
        let row = sqlx::query_as("SELECT record, sealed FROM hooks WHERE name = ?").bind(name);
        let row: Option<(Json<Hook>, Vec<u8>)> = row.fetch_optional(&self.reader).await?;
        row.map(|(Json(hook), sealed)| Ok((hook, self.vault.open(&sealed)?))).transpose()
    }

    /// By name.
    pub async fn hooks(&self, window: &Window) -> Result<Vec<Hook>> {
        let records =
            sqlx::query_scalar("SELECT record FROM hooks WHERE ?1 IS NULL OR name > ?1 ORDER BY name LIMIT ?2");
        let records = records.bind(&window.cursor).bind(window.limit).fetch_all(&self.reader).await?;
        Ok(records.into_iter().map(|Json(hook)| hook).collect())
    }

    /// Its deliveries go with it.
    pub async fn delete_hook(&self, name: &Name, entry: AuditEntry) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM hooks WHERE name = ?").bind(name).execute(&mut *transaction).await?;
        self.commit_audited(transaction, entry).await
    }

    /// Stores a delivery and returns it, or returns the earlier one that has its sender's id.
    pub async fn insert_delivery(
        &self,
        delivery: Delivery,
        manifests: Option<&[u8]>,
        entry: Option<AuditEntry>,
    ) -> Result<Delivery> {
        let key = delivery.sender_id.as_ref().map(|id| self.digest(id.as_bytes()));
        let body = manifests.map(|bytes| self.vault.seal_bytes(bytes)).transpose()?;
        let mut transaction = self.begin().await?;
        let earlier = sqlx::query_as("SELECT status, sealed FROM deliveries WHERE hook = ? AND key = ?");
        if let Some(row) = earlier.bind(&delivery.hook).bind(key).fetch_optional(&mut *transaction).await? {
            return self.open_delivery(row);
        }
        let open = "SELECT COUNT(*) FROM deliveries WHERE hook = ? AND status IN ('queued', 'running')";
        let open: u32 = sqlx::query_scalar(open).bind(&delivery.hook).fetch_one(&mut *transaction).await?;
        if open >= MAX_QUEUED_PER_HOOK {
            return Err(Code::Overloaded
                .because(format!("{open} deliveries of this hook are waiting already. Send this one again later.")));
        }
        let insert = sqlx::query(
            "INSERT INTO deliveries (id, hook, key, status, received_at, due_at, sealed)
             SELECT ?1, name, ?3, ?4, ?5, 0, ?6 FROM hooks WHERE name = ?2",
        );
        let insert = insert.bind(delivery.id).bind(&delivery.hook).bind(key).bind(delivery.status);
        let insert = insert.bind(delivery.received_at).bind(self.vault.seal(&delivery)?);
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(Code::NotFound.because(format!("The hook {} has just been deleted.", delivery.hook)));
        }
        if let Some(body) = body {
            let insert = sqlx::query("INSERT INTO delivery_bodies (delivery, sealed) VALUES (?, ?)");
            insert.bind(delivery.id).bind(body).execute(&mut *transaction).await?;
        }
        self.commit_queue(transaction, &delivery.hook, entry).await.map(|()| delivery)
    }

    /// Of the pushes that wait, only the last is kept: each would fetch the same head.
    async fn commit_queue(&self, mut transaction: Transaction, hook: &Name, entry: Option<AuditEntry>) -> Result<()> {
        let supersede = sqlx::query(
            "UPDATE deliveries SET status = 'superseded' WHERE hook = ?1 AND status = 'queued'
                 AND NOT EXISTS (SELECT 1 FROM delivery_bodies WHERE delivery = deliveries.id)
                 AND id < (SELECT MAX(id) FROM deliveries WHERE hook = ?1 AND status = 'queued')",
        );
        supersede.bind(hook).execute(&mut *transaction).await?;
        if let Some(entry) = entry {
            Self::audit(&mut transaction, entry).await?;
        }
        self.commit_queued(transaction).await
    }

    /// The hooks whose oldest unfinished delivery is due. One that a crash left running counts.
    pub async fn hooks_with_due_deliveries(&self) -> Result<Vec<Name>> {
        let names = sqlx::query_scalar(
            "SELECT hook FROM deliveries WHERE due_at <= ? AND id IN (
               SELECT MIN(id) FROM deliveries WHERE status IN ('queued', 'running') GROUP BY hook)",
        );
        Ok(names.bind(Time::now()).fetch_all(&self.reader).await?)
    }

    /// Marks the hook's oldest unfinished delivery as running, if it is due.
    pub async fn claim_delivery(&self, hook: &Name) -> Result<Option<Delivery>> {
        let mut transaction = self.begin().await?;
        let claim = sqlx::query_as(
            "UPDATE deliveries SET status = 'running' WHERE due_at <= ? AND id = (
               SELECT MIN(id) FROM deliveries WHERE status IN ('queued', 'running') AND hook = ?)
             RETURNING status, sealed",
        );
        let rows: Vec<DeliveryRow> = claim.bind(Time::now()).bind(hook).fetch_all(&mut *transaction).await?;
        self.commit(transaction).await?;
        rows.into_iter().next().map(|row| self.open_delivery(row)).transpose()
    }

    /// Records how a try ended. A delivery that is queued again waits until `due_at`.
    pub async fn update_delivery(&self, delivery: &Delivery, due_at: Time, entry: Option<AuditEntry>) -> Result<()> {
        let update = sqlx::query("UPDATE deliveries SET status = ?, due_at = ?, sealed = ? WHERE id = ?");
        let update = update.bind(delivery.status).bind(due_at).bind(self.vault.seal(delivery)?).bind(delivery.id);
        let mut transaction = self.begin().await?;
        update.execute(&mut *transaction).await?;
        self.commit_queue(transaction, &delivery.hook, entry).await
    }

    pub async fn delivery(&self, id: Id) -> Result<Option<Delivery>> {
        let row = sqlx::query_as("SELECT status, sealed FROM deliveries WHERE id = ?").bind(id);
        row.fetch_optional(&self.reader).await?.map(|row| self.open_delivery(row)).transpose()
    }

    /// The manifests of a generic delivery.
    pub async fn delivery_body(&self, id: Id) -> Result<Option<Vec<u8>>> {
        let sealed = sqlx::query_scalar::<_, Vec<u8>>("SELECT sealed FROM delivery_bodies WHERE delivery = ?").bind(id);
        sealed.fetch_optional(&self.reader).await?.map(|sealed| self.vault.open_bytes(&sealed)).transpose()
    }

    /// Newest first.
    pub async fn deliveries(&self, hook: &Name, window: &Window) -> Result<Vec<Delivery>> {
        let rows = sqlx::query_as(
            "SELECT status, sealed FROM deliveries WHERE hook = ?1 AND (?2 IS NULL OR id < ?2) ORDER BY id DESC LIMIT ?3",
        );
        let rows = rows.bind(hook).bind(&window.cursor).bind(window.limit).fetch_all(&self.reader).await?;
        rows.into_iter().map(|row| self.open_delivery(row)).collect()
    }

    fn open_delivery(&self, (status, sealed): DeliveryRow) -> Result<Delivery> {
        Ok(Delivery { status, ..self.vault.open(&sealed)? })
    }
}
