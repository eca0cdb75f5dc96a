//! Posts the outbox. Each subscription has a task of its own, so a dead receiver holds up only its
//! own messages. A message is marked as sent after the receiver has answered: at least once.

use std::{collections::HashMap, error::Error as _, sync::Arc, time::Duration};

use http::{StatusCode, header};
use tokio::{sync::OnceCell, task::JoinSet};

use super::{payload::Payload, slack};
use crate::{
    auth::signing::SigningKey,
    model::{Error, Id, MessageFormat, MessageStatus, Name, Period, Receiver, Result, Time},
    service::Service,
    store::Outgoing,
};

/// How often retries are looked for. A new message is seen at once.
const TICK: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_BACKOFF_SECONDS: u64 = 300;
const LONGEST_RETRY_AFTER_SECONDS: u64 = 3600;
/// A message that the receiver finds fault with is given up soon, since those behind it are waiting.
const TRIES_WHEN_REJECTED: u32 = 4;

/// Why a try failed.
struct Miss {
    cause: String,
    status: Option<StatusCode>,
    retry_after: Option<u64>,
}

impl Miss {
    fn new(cause: String) -> Self {
        Self { cause, status: None, retry_after: None }
    }

    fn is_rejection(&self) -> bool {
        matches!(self.status.map(|status| status.as_u16()), Some(400 | 410 | 413 | 422))
    }
}

impl From<reqwest::Error> for Miss {
    /// Only the innermost cause is kept. The outer ones repeat the URL, which is a secret.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        Self::new(format!("The receiver did not answer: {}.", root.map_or(error.to_string(), ToString::to_string)))
    }
}

pub async fn run(service: &Arc<Service>) {
    let (mut changes, client) = (service.store.changes(), Arc::new(OnceCell::new()));
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::<tokio::task::Id, Name>::new());
    loop {
        let due = service.store.due_subscriptions().await;
        for name in due.inspect_err(|error| tracing::warn!(%error, "the outbox cannot be read")).unwrap_or_default() {
            if !busy.values().any(|other| *other == name) {
                let (service, client, subscription) = (service.clone(), client.clone(), name.clone());
                let task = tasks.spawn(async move {
                    if let Err(error) = drain(&service, &client, &subscription).await {
                        tracing::warn!(%subscription, %error, "messages cannot be sent yet");
                        tokio::time::sleep(5 * TICK).await;
                    }
                });
                busy.insert(task.id(), name);
            }
        }
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep(TICK) => {}
            Some(ended) = tasks.join_next_with_id() => {
                busy.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
            }
        }
    }
}

/// Sends one subscription's messages, until none is due.
async fn drain(service: &Service, client: &OnceCell<reqwest::Client>, name: &Name) -> Result<()> {
    while let Some(Outgoing { subscription, receiver, mut message, event }) = service.store.next_outgoing(name).await? {
        let payload = Payload::of(service, &message, event).await?;
        let body = match subscription.format {
            MessageFormat::Json => serde_json::to_vec(&payload),
            MessageFormat::Slack => serde_json::to_vec(&slack::message(&payload)),
        };
        let miss = post(client, &receiver, message.id, body.map_err(Error::internal)?).await.err();
        message.attempts += 1;
        let now = Time::now();
        let is_too_old = now > message.at.plus(service.config.notifications.give_up_after);
        (message.status, message.next_attempt_at) = match &miss {
            None => (MessageStatus::Sent, None),
            Some(miss) if is_too_old || miss.is_rejection() && message.attempts >= TRIES_WHEN_REJECTED => {
                tracing::warn!(subscription = %name, id = %message.id, cause = miss.cause, "a message was given up");
                (MessageStatus::Failed, None)
            }
            Some(miss) => {
                let backoff = 2_u64.saturating_pow(message.attempts - 1).min(LONGEST_BACKOFF_SECONDS);
                let asked = miss.retry_after.unwrap_or(0).min(LONGEST_RETRY_AFTER_SECONDS);
                (MessageStatus::Pending, Some(now.plus(Period::seconds(backoff.max(asked)))))
            }
        };
        message.error = miss.map(|miss| miss.cause);
        service.store.update_message(&message).await?;
    }
    Ok(())
}

async fn post(client: &OnceCell<reqwest::Client>, receiver: &Receiver, id: Id, body: Vec<u8>) -> Result<(), Miss> {
    // It is made on first use, because that reads the system's certificates.
    let client = client.get_or_try_init(async || {
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(ANSWER_TIMEOUT);
        builder.user_agent(concat!("kubeplan/", env!("CARGO_PKG_VERSION"))).build()
    });
    let key = SigningKey::parse(&receiver.secret).ok_or_else(|| Miss::new("The secret is not valid.".to_owned()))?;
    let (id, timestamp) = (id.to_string(), Time::now().millis() / 1000);
    let request = client.await?.post(&receiver.url).header(header::CONTENT_TYPE, "application/json");
    let request = request.header("webhook-signature", key.sign(&id, timestamp, &body));
    let answer = request.header("webhook-id", id).header("webhook-timestamp", timestamp).body(body).send().await?;
    let status = answer.status();
    if status.is_success() {
        return Ok(());
    }
    let advice = if status.is_redirection() { " Redirects are not followed; subscribe the final address." } else { "" };
    Err(Miss {
        cause: format!("The receiver answered {status}.{advice}"),
        status: Some(status),
        retry_after: answer.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok()),
    })
}
