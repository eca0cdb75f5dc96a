//! Plans and their approvals.

use sqlx::{QueryBuilder, Row, Sqlite, sqlite::SqliteRow};

use super::{Store, Transaction, Window, columns::Json};
use crate::{
    cpu,
    model::{Actor, Approval, AuditAction, AuditEntry, Id, Plan, PlanBody, PlanState, PlanStatus, Result, Stack, Time},
    object::{ClusterName, StackName},
};

/// About the least that one step takes of a sealed plan.
const SEALED_STEP_BYTES: usize = 100;

#[derive(Clone, Debug)]
pub struct StoredPlan {
    pub plan: Plan,
    pub status: PlanStatus,
    pub apply: Option<Id>,
}

#[derive(Default)]
pub struct PlanFilter {
    pub stack: Option<StackName>,
    pub status: Option<PlanStatus>,
    /// As `name=value`; a plan must have them all.
    pub labels: Vec<String>,
    /// The stack's name must match one of these, in which `*` stands for anything.
    pub stack_patterns: Vec<String>,
    pub clusters: Option<Vec<ClusterName>>,
}

/// Plans with the status that follows from their state, their stack's revision and the time.
fn select() -> QueryBuilder<Sqlite> {
    let mut query = QueryBuilder::new(
        "SELECT * FROM (SELECT p.*, CASE WHEN p.state <> 'open' THEN p.state
             WHEN p.base_revision < s.revision THEN 'superseded' WHEN p.expires_at <= ",
    );
    query.push_bind(Time::now());
    query.push(
        " THEN 'expired' ELSE 'pending' END AS status FROM plans p LEFT JOIN stacks s ON s.name = p.stack) p WHERE ",
    );
    query
}

fn stored(row: SqliteRow) -> sqlx::Result<StoredPlan> {
    Ok(StoredPlan {
        plan: row.try_get::<Json<Plan>, _>("record")?.0,
        status: row.try_get("status")?,
        apply: row.try_get("apply")?,
    })
}

impl Store {
    /// Stores a plan, and its stack unless the plan is speculative.
    pub async fn insert_plan(&self, plan: &Plan, body: &PlanBody, state: PlanState) -> Result<()> {
        let sealed = self.seal_plan(body)?;
        let mut transaction = self.begin().await?;
        Self::write_plan(&mut transaction, plan, sealed, state).await?;
        self.commit(transaction).await
    }

    pub(super) fn seal_plan(&self, body: &PlanBody) -> Result<Vec<u8>> {
        cpu::for_objects(body.steps.len(), || self.vault.seal(body))
    }

    pub(super) async fn write_plan(
        transaction: &mut Transaction,
        plan: &Plan,
        sealed: Vec<u8>,
        state: PlanState,
    ) -> Result<()> {
        if state != PlanState::Speculative {
            let (cluster, cluster_uid, namespace) =
                (Some(plan.cluster.clone()), plan.cluster_uid.clone(), plan.namespace.clone());
            Self::bind_stack(transaction, &Stack { cluster, cluster_uid, namespace, ..Stack::new(plan.stack.clone()) })
                .await?;
        }
        let insert = sqlx::query(
            "INSERT INTO plans (id, stack, cluster, state, base_revision, digest, created_at, expires_at, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        );
        let insert = insert
            .bind(plan.id)
            .bind(&plan.stack)
            .bind(&plan.cluster)
            .bind(state)
            .bind(plan.base_revision)
            .bind(plan.digest);
        insert.bind(plan.created_at).bind(plan.expires_at).bind(Json(plan)).execute(&mut **transaction).await?;
        sqlx::query("INSERT INTO plan_bodies (plan, sealed) VALUES (?, ?)")
            .bind(plan.id)
            .bind(sealed)
            .execute(&mut **transaction)
            .await?;
        for (name, value) in &plan.labels {
            let insert = sqlx::query("INSERT INTO plan_labels (plan, label) VALUES (?, ?)");
            insert.bind(plan.id).bind(format!("{name}={value}")).execute(&mut **transaction).await?;
        }
        let detail = format!("changes: {}", plan.summary.changes());
        Self::audit(transaction, AuditAction::PlanCreated.by(&plan.author, Some(&plan.stack), plan.id).saying(detail))
            .await
    }

    pub async fn plan(&self, id: Id) -> Result<Option<StoredPlan>> {
        Ok(select().push("id = ").push_bind(id).build().try_map(stored).fetch_optional(&self.reader).await?)
    }

    pub async fn plan_body(&self, id: Id) -> Result<PlanBody> {
        let sealed: Vec<u8> = sqlx::query_scalar("SELECT sealed FROM plan_bodies WHERE plan = ?")
            .bind(id)
            .fetch_one(&self.reader)
            .await?;
        cpu::for_objects(sealed.len() / SEALED_STEP_BYTES, || self.vault.open(&sealed))
    }

    /// Newest first.
    pub async fn plans(&self, filter: &PlanFilter, window: &Window) -> Result<Vec<StoredPlan>> {
        let mut query = select();
        query
            .push("EXISTS (SELECT 1 FROM json_each(")
            .push_bind(Json(&filter.stack_patterns))
            .push(") WHERE p.stack LIKE replace(value, '*', '%'))");
        if let Some(clusters) = &filter.clusters {
            query.push(" AND cluster IN (SELECT value FROM json_each(").push_bind(Json(clusters)).push("))");
        }
        if let Some(stack) = &filter.stack {
            query.push(" AND stack = ").push_bind(stack);
        }
        if let Some(status) = filter.status {
            let state = status.to_string().parse().unwrap_or(PlanState::Open);
            query.push(" AND state = ").push_bind(state).push(" AND status = ").push_bind(status);
        }
        for label in &filter.labels {
            query
                .push(" AND EXISTS (SELECT 1 FROM plan_labels l WHERE l.plan = p.id AND l.label = ")
                .push_bind(label)
                .push(")");
        }
        if let Some(cursor) = &window.cursor {
            query.push(" AND id < ").push_bind(cursor);
        }
        Ok(query
            .push(" ORDER BY id DESC LIMIT ")
            .push_bind(window.limit)
            .build()
            .try_map(stored)
            .fetch_all(&self.reader)
            .await?)
    }

    /// Discards a plan that has not been applied, and says whether it had not.
    pub async fn discard_plan(&self, id: Id, entry: AuditEntry) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let discard = sqlx::query("UPDATE plans SET state = 'discarded' WHERE id = ? AND state <> 'applied'");
        if discard.bind(id).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        self.commit_audited(transaction, entry).await.map(|()| true)
    }

    pub async fn approve_plan(&self, plan: &Plan, approver: &Actor) -> Result<()> {
        let mut transaction = self.begin().await?;
        let insert =
            sqlx::query("INSERT INTO approvals (plan, approver, via, at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING");
        insert
            .bind(plan.id)
            .bind(&approver.name)
            .bind(&approver.via)
            .bind(Time::now())
            .execute(&mut *transaction)
            .await?;
        self.commit_audited(transaction, AuditAction::PlanApproved.by(approver, Some(&plan.stack), plan.id)).await
    }

    /// The approvals of this plan, and of any other live one with the same changes to the same
    /// revision. Its own author's do not count.
    pub async fn approvals(&self, plan: &Plan) -> Result<Vec<Approval>> {
        let rows = sqlx::query_as(
            "SELECT a.approver, MAX(a.via), MIN(a.at) FROM plans p JOIN approvals a ON a.plan = p.id
             WHERE p.digest = ? AND p.base_revision = ? AND a.approver <> ?
                 AND (p.id = ? OR p.state <> 'discarded' AND p.expires_at > ?)
             GROUP BY a.approver ORDER BY 3",
        );
        let rows =
            rows.bind(plan.digest).bind(plan.base_revision).bind(&plan.author.name).bind(plan.id).bind(Time::now());
        Ok(rows.fetch_all(&self.reader).await?.into_iter().map(|(by, via, at)| Approval { by, via, at }).collect())
    }
}
