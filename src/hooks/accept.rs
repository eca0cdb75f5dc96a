//! Receiving a delivery: how each kind of sender proves itself, and whether it calls for any work.

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    auth::signing::{SigningKey, is_hex_signature, is_same_secret},
    model::{Code, Delivery, DeliveryStatus, Error, HookKind, Id, Name, Result, Time},
    service::{Body, Service},
};

const MAX_ID_BYTES: usize = 256;

/// What a sender is told. It holds a hook's secret and no token, so it learns nothing of the stack.
#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// The delivery or, for a repeat, the first one.
    pub id: Id,
    pub status: DeliveryStatus,
    /// Why it is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Verifies a delivery and stores it. The body is awaited only once the headers have passed.
pub async fn accept(
    service: &Service,
    name: &Name,
    headers: &HeaderMap,
    body: impl Future<Output = Result<Body>>,
) -> Result<Receipt> {
    let (hook, secrets) = service.hook_with_secrets(name).await?;
    let proof = Proof::of(hook.kind, headers, &secrets.secret, Time::now())?;
    let body = body.await?;
    if !proof.holds(&secrets.secret, body.bytes()) {
        return Err(forged());
    }
    let mut delivery =
        Delivery { sender_id: sender_id(hook.kind, headers, body.bytes())?, ..Delivery::queued(hook.name) };
    if let Some(repository) = &hook.repository
        && let Some(reason) = reason_to_ignore(hook.kind, headers, body.bytes(), &repository.branch)?
    {
        (delivery.status, delivery.reason) = (DeliveryStatus::Ignored, Some(reason));
        delivery.finished_at = Some(delivery.received_at);
    }
    let manifests = hook.repository.is_none().then(|| body.bytes());
    let Delivery { id, status, reason, .. } = service.store.insert_delivery(delivery, manifests, None).await?;
    Ok(Receipt { id, status, reason })
}

fn forged() -> Error {
    Code::Unauthenticated
        .because("The signature or token does not match. Check that the sender has this hook's secret.")
}

fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

/// What is left to check once the body is there.
enum Proof<'h> {
    Standard {
        id: &'h str,
        timestamp: i64,
        signatures: &'h str,
    },
    HexHmac(&'h str),
    /// GitLab's secret token, which was right, and does not cover the body.
    Token,
}

impl<'h> Proof<'h> {
    fn of(kind: HookKind, headers: &'h HeaderMap, secret: &str, now: Time) -> Result<Self> {
        let required = |name: &str| {
            let detail = || format!("A {kind} hook needs the header {name}. Give the sender this hook's secret.");
            header(headers, name).ok_or_else(|| Code::Unauthenticated.because(detail()))
        };
        match kind {
            HookKind::Github => {
                required("X-Hub-Signature-256")?.strip_prefix("sha256=").map(Self::HexHmac).ok_or_else(forged)
            }
            HookKind::Gitea => required("X-Gitea-Signature").map(Self::HexHmac),
            HookKind::Gitlab
                if header(headers, "X-Gitlab-Token").is_some_and(|token| is_same_secret(token, secret)) =>
            {
                Ok(Self::Token)
            }
            HookKind::Gitlab if !headers.contains_key("webhook-signature") => {
                required("X-Gitlab-Token").and(Err(forged()))
            }
            // With a signing token, GitLab signs as Standard Webhooks does.
            HookKind::Generic | HookKind::Gitlab => {
                let (id, signatures) = (required("webhook-id")?, required("webhook-signature")?);
                let timestamp = required("webhook-timestamp")?.parse::<i64>().ok();
                let window = Delivery::REPLAY_WINDOW.duration().as_secs();
                let fresh = timestamp.filter(|seconds| seconds.abs_diff(now.millis() / 1000) <= window);
                fresh.map(|timestamp| Self::Standard { id, timestamp, signatures }).ok_or_else(|| {
                    Code::Unauthenticated.because(format!(
                        "webhook-timestamp must be in Unix seconds, and within {window}s of {now}. Sign it again."
                    ))
                })
            }
        }
    }

    fn holds(&self, secret: &str, body: &[u8]) -> bool {
        match *self {
            Self::Standard { id, timestamp, signatures } => {
                SigningKey::parse(secret).is_some_and(|key| key.verifies(id, timestamp, body, signatures))
            }
            Self::HexHmac(signature) => is_hex_signature(secret, body, signature),
            Self::Token => true,
        }
    }
}

/// The id that stays the same when the sender tries again.
fn sender_id(kind: HookKind, headers: &HeaderMap, body: &[u8]) -> Result<Option<String>> {
    let names: &[&str] = match kind {
        HookKind::Generic => &["webhook-id"],
        HookKind::Github => &["X-GitHub-Delivery"],
        HookKind::Gitlab => &["webhook-id", "Idempotency-Key"],
        HookKind::Gitea => &["X-Gitea-Delivery"],
    };
    // An older GitLab sends only this, which a push shares with the webhook that led to it.
    let by_event = || {
        let event = header(headers, "X-Gitlab-Event-UUID").filter(|_| kind == HookKind::Gitlab)?;
        Some(format!("{event}/{:.16}", blake3::hash(body).to_hex().as_str()))
    };
    match names.iter().find_map(|name| header(headers, name)).map(str::to_owned).or_else(by_event) {
        Some(id) if id.len() > MAX_ID_BYTES => {
            Err(Code::BadRequest.because(format!("A delivery's id has at most {MAX_ID_BYTES} bytes.")))
        }
        id => Ok(id),
    }
}

/// All that is read of a push. The three hosts agree on these members.
#[derive(Deserialize)]
struct Push {
    r#ref: String,
    after: Option<String>,
    deleted: Option<bool>,
}

fn reason_to_ignore(kind: HookKind, headers: &HeaderMap, body: &[u8], branch: &str) -> Result<Option<String>> {
    let (name, push) = match kind {
        HookKind::Generic => return Ok(None),
        HookKind::Github => ("X-GitHub-Event", "push"),
        HookKind::Gitlab => ("X-Gitlab-Event", "Push Hook"),
        HookKind::Gitea => ("X-Gitea-Event", "push"),
    };
    let event =
        header(headers, name).ok_or_else(|| Code::BadRequest.because(format!("The header {name} is missing.")))?;
    if event != push {
        return Ok(Some(format!("The event is `{event:.64}`, not a push.")));
    }
    // GitHub and Gitea can send the JSON as the form field `payload`.
    let in_form = || form_urlencoded::parse(body).find(|(field, _)| field == "payload");
    let push = serde_json::from_slice::<Push>(body).ok().or_else(|| serde_json::from_str(&in_form()?.1).ok());
    let push = push.ok_or_else(|| Code::BadRequest.because("The body is not a push: JSON with a `ref`."))?;
    let is_null = |commit: &str| !commit.is_empty() && commit.bytes().all(|digit| digit == b'0');
    Ok(if push.r#ref.strip_prefix("refs/heads/") != Some(branch) {
        Some(format!(
            "The push is to {:.256}, and the hook follows the branch {branch}.",
            push.r#ref.escape_debug().to_string()
        ))
    } else if push.deleted == Some(true) || push.after.as_deref().is_some_and(is_null) {
        Some(format!("The branch {branch} was deleted."))
    } else {
        None
    })
}
