//! Subscriptions and their outbox. Messages are added in the transaction that moves the cursors past
//! their causes, so each event is queued exactly once.

use super::{Store, Window, columns::Json};
use crate::model::{AuditEntry, Event, Hold, Id, Message, MessageStatus, Name, Receiver, Result, Subscription, Time};

/// The last audit entry and the last drift event that a subscription has been through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursors {
    pub audit: i64,
    pub drift: i64,
}

/// A message whose turn has come, with all that sending it takes.
pub struct Outgoing {
    pub subscription: Subscription,
    pub receiver: Receiver,
    pub message: Message,
    pub event: Event,
}

impl Store {
    /// It starts at the present. Says whether the name was free.
    pub async fn insert_subscription(
        &self,
        new: &Subscription,
        receiver: &Receiver,
        entry: AuditEntry,
    ) -> Result<bool> {
        let insert = sqlx::query(
            "INSERT INTO subscriptions (name, record, sealed, audit_cursor, drift_cursor) VALUES (?, ?, ?,
                 (SELECT COALESCE(MAX(id), 0) FROM audit), (SELECT COALESCE(MAX(id), 0) FROM drift_events))
             ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(&new.name).bind(Json(new)).bind(self.vault.seal(receiver)?);
        let mut transaction = self.begin().await?;
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        self.commit_audited(transaction, entry).await.map(|()| true)
    }

    /// By name.
    pub async fn subscriptions(&self) -> Result<Vec<(Subscription, Cursors)>> {
        let rows = sqlx::query_as("SELECT record, audit_cursor, drift_cursor FROM subscriptions ORDER BY name");
        let rows = rows.fetch_all(&self.reader).await?;
        Ok(rows
            .into_iter()
            .map(|(Json(subscription), audit, drift)| (subscription, Cursors { audit, drift }))
            .collect())
    }

    /// Its messages go with it, sent or not.
    pub async fn delete_subscription(&self, name: &Name, entry: AuditEntry) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM subscriptions WHERE name = ?").bind(name).execute(&mut *transaction).await?;
        self.commit_audited(transaction, entry).await
    }

    /// The holds in force whose end the subscription has not been told of.
    pub async fn unannounced_holds(&self, subscription: &Name) -> Result<Vec<Hold>> {
        let records = sqlx::query_scalar(
            "SELECT record FROM holds WHERE expires_at > ?
                 AND id NOT IN (SELECT hold FROM hold_notices WHERE subscription = ?) ORDER BY id",
        );
        let records = records.bind(Time::now()).bind(subscription).fetch_all(&self.reader).await?;
        Ok(records.into_iter().map(|Json(hold)| hold).collect())
    }

    /// Queues `events` and moves the cursors. It does nothing unless they still stand at `from`.
    pub async fn enqueue(&self, name: &Name, from: Cursors, to: Cursors, events: &[(Time, Event)]) -> Result<()> {
        let mut transaction = self.begin().await?;
        let advance = sqlx::query(
            "UPDATE subscriptions SET audit_cursor = ?, drift_cursor = ?
             WHERE name = ? AND audit_cursor = ? AND drift_cursor = ?",
        );
        let advance = advance.bind(to.audit).bind(to.drift).bind(name).bind(from.audit).bind(from.drift);
        if advance.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(());
        }
        for (at, event) in events {
            let (r#type, stack) = event.about();
            let message = Message {
                id: Id::generate(),
                r#type,
                stack: stack.clone(),
                status: MessageStatus::Pending,
                at: *at,
                attempts: 0,
                next_attempt_at: None,
                error: None,
            };
            let insert = sqlx::query(
                "INSERT INTO outbox (id, subscription, status, created_at, due_at, record, sealed) VALUES (?, ?, ?, ?, 0, ?, ?)",
            );
            let insert = insert.bind(message.id).bind(name).bind(message.status).bind(Time::now());
            insert.bind(Json(&message)).bind(self.vault.seal(event)?).execute(&mut *transaction).await?;
            if let Event::HoldExpiring(hold) = event {
                let note = sqlx::query("INSERT INTO hold_notices (subscription, hold) VALUES (?, ?)");
                note.bind(name).bind(hold.id).execute(&mut *transaction).await?;
            }
        }
        self.commit_queued(transaction).await
    }

    /// The subscriptions whose oldest unsent message is due.
    pub async fn due_subscriptions(&self) -> Result<Vec<Name>> {
        let names = sqlx::query_scalar(
            "SELECT subscription FROM outbox WHERE due_at <= ? AND id IN (
                 SELECT MIN(id) FROM outbox WHERE status = 'pending' GROUP BY subscription)",
        );
        Ok(names.bind(Time::now()).fetch_all(&self.reader).await?)
    }

    /// The subscription's oldest unsent message, if it is due.
    pub async fn next_outgoing(&self, subscription: &Name) -> Result<Option<Outgoing>> {
        type Row = (Json<Subscription>, Vec<u8>, Json<Message>, Vec<u8>);
        let row = sqlx::query_as(
            "SELECT s.record, s.sealed, o.record, o.sealed FROM outbox o JOIN subscriptions s ON s.name = o.subscription
             WHERE o.due_at <= ? AND o.id = (SELECT MIN(id) FROM outbox WHERE status = 'pending' AND subscription = ?)",
        );
        let row: Option<Row> = row.bind(Time::now()).bind(subscription).fetch_optional(&self.reader).await?;
        let Some((Json(subscription), receiver, Json(message), event)) = row else { return Ok(None) };
        Ok(Some(Outgoing {
            subscription,
            receiver: self.vault.open(&receiver)?,
            message,
            event: self.vault.open(&event)?,
        }))
    }

    /// Records how a try ended.
    pub async fn update_message(&self, message: &Message) -> Result<()> {
        let update = sqlx::query("UPDATE outbox SET status = ?, due_at = COALESCE(?, 0), record = ? WHERE id = ?");
        let update = update.bind(message.status).bind(message.next_attempt_at).bind(Json(message)).bind(message.id);
        update.execute(&self.writer).await?;
        Ok(())
    }

    /// Newest first.
    pub async fn messages(&self, subscription: &Name, window: &Window) -> Result<Vec<Message>> {
        let records = sqlx::query_scalar(
            "SELECT record FROM outbox WHERE subscription = ?1 AND (?2 IS NULL OR id < ?2) ORDER BY id DESC LIMIT ?3",
        );
        let records =
            records.bind(subscription).bind(&window.cursor).bind(window.limit).fetch_all(&self.reader).await?;
        Ok(records.into_iter().map(|Json(message)| message).collect())
    }
}
