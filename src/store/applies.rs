//! Applies: the intent before the first write, and the record afterwards.

use super::{Store, Transaction, Window};
use crate::{
    model::{Apply, ApplyStatus, AuditAction, Code, Digest, Id, Plan, PlanBody, PlanState, Progress, Result, Stack},
    object::StackName,
};

/// An `Idempotency-Key`, with the request that it came with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Idempotency {
    pub key: Digest,
    pub request: Digest,
}

impl Store {
    /// Records an apply that waits for its turn.
    pub async fn queue_apply(&self, apply: &Apply, stack: &Stack, idempotency: Option<Idempotency>) -> Result<()> {
        let mut transaction = self.begin().await?;
        Self::bind_stack(&mut transaction, stack).await?;
        self.write_apply(&mut transaction, apply, None, false).await?;
        Self::write_idempotency(&mut transaction, apply, idempotency).await?;
        self.commit(transaction).await
    }

    /// Makes the intent to write durable. `unstored` is the body of a plan that was only just made.
    pub async fn start_apply(
        &self,
        apply: &Apply,
        plan: &Plan,
        unstored: Option<&PlanBody>,
        idempotency: Option<Idempotency>,
    ) -> Result<()> {
        let sealed = unstored.map(|body| self.seal_plan(body)).transpose()?;
        let mut transaction = self.begin().await?;
        if let Some(sealed) = sealed {
            Self::write_plan(&mut transaction, plan, sealed, PlanState::Open).await?;
        }
        let claim = sqlx::query("UPDATE plans SET state = 'applied', apply = ? WHERE id = ? AND state = 'open'");
        if claim.bind(apply.id).bind(plan.id).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(Code::StalePlan.because("The plan has just been discarded. Make a new one."));
        }
        self.write_apply(&mut transaction, apply, None, true).await?;
        Self::write_idempotency(&mut transaction, apply, idempotency).await?;
        let entry = AuditAction::ApplyStarted
            .by(&apply.actor, Some(&apply.stack), apply.id)
            .saying(format!("plan {}", plan.id));
        self.commit_audited(transaction, entry).await
    }

    async fn write_idempotency(
        transaction: &mut Transaction,
        apply: &Apply,
        idempotency: Option<Idempotency>,
    ) -> Result<()> {
        if let Some(Idempotency { key, request }) = idempotency {
            let update = sqlx::query("UPDATE applies SET idempotency_key = ?, request_digest = ? WHERE id = ?");
            update.bind(key).bind(request).bind(apply.id).execute(&mut **transaction).await?;
        }
        Ok(())
    }

    pub(super) async fn write_apply(
        &self,
        transaction: &mut Transaction,
        apply: &Apply,
        progress: Option<&Progress>,
        in_doubt: bool,
    ) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO applies (id, stack, plan, status, in_doubt, started_at, sealed) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (id) DO UPDATE SET plan = ?3, status = ?4, in_doubt = ?5, sealed = ?7",
        );
        let upsert = upsert
            .bind(apply.id)
            .bind(&apply.stack)
            .bind(apply.plan)
            .bind(apply.status)
            .bind(in_doubt)
            .bind(apply.started_at);
        upsert.bind(self.vault.seal(apply)?).execute(&mut **transaction).await?;
        if matches!(apply.status, ApplyStatus::Failed | ApplyStatus::Interrupted) {
            // One that never claimed its plan wrote nothing, so its request may be sent again.
            let release = sqlx::query(
                "UPDATE applies SET idempotency_key = NULL WHERE id = ?1
                     AND NOT EXISTS (SELECT 1 FROM plans p WHERE p.id = applies.plan AND p.apply = ?1)",
            );
            release.bind(apply.id).execute(&mut **transaction).await?;
        }
        if let Some(progress) = progress {
            let upsert = sqlx::query(
                "INSERT INTO apply_progress (apply, sealed) VALUES (?1, ?2) ON CONFLICT (apply) DO UPDATE SET sealed = ?2",
            );
            upsert.bind(apply.id).bind(self.vault.seal(progress)?).execute(&mut **transaction).await?;
        }
        Ok(())
    }

    pub async fn apply(&self, id: Id) -> Result<Option<Apply>> {
        let sealed: Option<Vec<u8>> =
            sqlx::query_scalar("SELECT sealed FROM applies WHERE id = ?").bind(id).fetch_optional(&self.reader).await?;
        sealed.map(|sealed| self.vault.open(&sealed)).transpose()
    }

    pub async fn apply_progress(&self, id: Id) -> Result<Option<Progress>> {
        let sealed = sqlx::query_scalar::<_, Vec<u8>>("SELECT sealed FROM apply_progress WHERE apply = ?").bind(id);
        sealed.fetch_optional(&self.reader).await?.map(|sealed| self.vault.open(&sealed)).transpose()
    }

    /// The apply that was started under an idempotency key, and the digest of its request.
    pub async fn apply_by_key(&self, stack: &StackName, key: Digest) -> Result<Option<(Id, Digest)>> {
        let row = sqlx::query_as("SELECT id, request_digest FROM applies WHERE stack = ? AND idempotency_key = ?");
        Ok(row.bind(stack).bind(key).fetch_optional(&self.reader).await?)
    }

    /// Newest first.
    pub async fn applies(&self, stack: &StackName, window: &Window) -> Result<Vec<Apply>> {
        let rows = sqlx::query_scalar(
            "SELECT sealed FROM applies WHERE stack = ?1 AND (?2 IS NULL OR id < ?2) ORDER BY id DESC LIMIT ?3",
        );
        self.open_all(rows.bind(stack).bind(&window.cursor).bind(window.limit).fetch_all(&self.reader).await?)
    }

    /// The stack's applies whose writes may not all be in its inventory, oldest first.
    pub async fn applies_in_doubt(&self, stack: &StackName) -> Result<Vec<Apply>> {
        let rows = sqlx::query_scalar("SELECT sealed FROM applies WHERE stack = ? AND in_doubt = 1 ORDER BY id");
        self.open_all(rows.bind(stack).fetch_all(&self.reader).await?)
    }

    /// The stacks that may have written objects which no inventory has yet.
    pub async fn stacks_in_doubt(&self) -> Result<Vec<StackName>> {
        Ok(sqlx::query_scalar("SELECT DISTINCT stack FROM applies WHERE in_doubt = 1").fetch_all(&self.reader).await?)
    }

    /// Those of any stack that are recorded as running, or are in doubt.
    pub async fn unfinished_applies(&self) -> Result<Vec<(Apply, bool)>> {
        let rows =
            sqlx::query_as("SELECT sealed, in_doubt FROM applies WHERE status = 'running' OR in_doubt = 1 ORDER BY id");
        let rows: Vec<(Vec<u8>, bool)> = rows.fetch_all(&self.reader).await?;
        rows.into_iter().map(|(sealed, in_doubt)| Ok((self.vault.open(&sealed)?, in_doubt))).collect()
    }

    fn open_all(&self, rows: Vec<Vec<u8>>) -> Result<Vec<Apply>> {
        rows.iter().map(|sealed| self.vault.open(sealed)).collect()
    }
}
