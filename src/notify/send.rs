//! Posts the outbox. Each subscription has a task of its own, so a dead receiver holds up only its
//! own messages. A message is marked as sent after the receiver has answered: at least once.

use std::{sync::Arc, time::Duration};

use http::{StatusCode, header};
use tokio::sync::OnceCell;

use super::{payload::Payload, slack};
use crate::{
    auth::signing::SigningKey,
    model::{Error, Id, MessageFormat, MessageStatus, Name, Period, Receiver, Result, Time},
    service::{Service, backoff},
    store::Outgoing,
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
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
        Self::new(format!("The receiver did not answer: {}.", anyhow::Error::from(error.without_url()).root_cause()))
    }
}

pub async fn run(service: &Arc<Service>) {
    let client = Arc::new(OnceCell::new());
    let work = |subscription| drain(service.clone(), client.clone(), subscription);
    service.dispatch("messages", || service.store.due_subscriptions(), work).await;
}

/// Sends one subscription's messages, until none is due.
async fn drain(service: Arc<Service>, client: Arc<OnceCell<reqwest::Client>>, name: Name) -> Result<()> {
    while let Some(Outgoing { subscription, receiver, mut message, event }) = service.store.next_outgoing(&name).await?
    {
        let payload = Payload::of(&service, &message, event).await?;
        let body = match subscription.format {
            MessageFormat::Json => serde_json::to_vec(&payload),
            MessageFormat::Slack => serde_json::to_vec(&slack::message(&payload)),
        };
        let miss = post(&client, &receiver, message.id, body.map_err(Error::internal)?).await.err();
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
                let asked = miss.retry_after.unwrap_or(0).min(LONGEST_RETRY_AFTER_SECONDS);
                (MessageStatus::Pending, Some(now.plus(backoff(message.attempts).max(Period::seconds(asked)))))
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
