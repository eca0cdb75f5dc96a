//! The public form of an event. It is made for each try, from the same masked views that the API
//! gives, so a `sensitive` rule also hides what was waiting in the outbox when it was added.

use serde::Serialize;

use crate::{
    model::{
        Burst, Delivery, Drift, DriftState, Event, EventType, Hold, Labels, Message, PlanStatus, Requirement, Result,
        Summary, Time,
    },
    object::{ObjectRef, Rule, StackName},
    service::Service,
    store::StoredPlan,
    view::{ApplyView, DriftFieldView, PlanView},
};

const MAX_FIELDS: usize = 20;
const MAX_VALUE_BYTES: usize = 512;
const MAX_ERRORS: usize = 20;

/// The members are those that Standard Webhooks recommends.
#[derive(Serialize)]
pub struct Payload {
    pub r#type: EventType,
    pub timestamp: Time,
    pub data: Data,
}

#[derive(Serialize)]
pub struct Data {
    pub stack: StackName,
    /// Where a person can look at the plan, if the service knows its own address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(flatten)]
    pub subject: Subject,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Subject {
    Plan {
        plan: PlanView,
        /// The consents that the stack does not give by itself.
        requires: Vec<Requirement>,
    },
    Apply {
        apply: ApplyView,
        #[serde(skip_serializing_if = "Option::is_none")]
        summary: Option<Summary>,
        labels: Labels,
    },
    Drift {
        /// How many objects there are, listed or not.
        count: usize,
        objects: Vec<Drifted>,
    },
    Hold {
        hold: Hold,
    },
    Delivery {
        delivery: Delivery,
    },
}

#[derive(Serialize)]
pub struct Drifted {
    pub object: ObjectRef,
    pub state: DriftState,
    pub fields: Vec<DriftFieldView>,
    /// Some fields, or long values, are left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Payload {
    pub async fn of(service: &Service, message: &Message, event: Event) -> Result<Self> {
        let (plan, subject) = match event {
            Event::PlanPending { plan, requires, approvals } => {
                let brief = PlanView::brief(StoredPlan { plan, status: PlanStatus::Pending, apply: None });
                let plan = PlanView { required_approvals: (approvals > 0).then_some(approvals), ..brief };
                (Some(plan.id), Subject::Plan { plan, requires })
            }
            Event::ApplyEnded { apply, plan } => {
                let (summary, labels) = plan.map(|plan| (plan.summary, plan.labels)).unzip();
                let mut apply = ApplyView::brief(apply);
                apply.error.iter_mut().for_each(|failure| failure.errors.truncate(MAX_ERRORS));
                (apply.plan, Subject::Apply { apply, summary, labels: labels.unwrap_or_default() })
            }
            Event::DriftBegan(burst) | Event::DriftEnded(burst) => {
                let Burst { stack, count, drifts, mut sensitive } = burst;
                sensitive.extend(service.store.stack(&stack).await?.into_iter().flat_map(|it| it.settings.sensitive));
                let objects = drifts.into_iter().map(|drift| Drifted::of(drift, &sensitive)).collect();
                (None, Subject::Drift { count, objects })
            }
            Event::HoldExpiring(hold) => (None, Subject::Hold { hold }),
            Event::DeliveryFailed { mut delivery, .. } => {
                delivery.error.iter_mut().for_each(|error| error.0.errors.truncate(MAX_ERRORS));
                (None, Subject::Delivery { delivery })
            }
        };
        let data = Data { stack: message.stack.clone(), url: plan.and_then(|id| service.link_to_plan(id)), subject };
        Ok(Self { r#type: message.r#type, timestamp: message.at, data })
    }
}

impl Drifted {
    fn of(drift: Drift, sensitive: &[Rule]) -> Self {
        let mut fields = DriftFieldView::all(&drift, sensitive);
        let mut truncated = fields.len() > MAX_FIELDS;
        fields.truncate(MAX_FIELDS);
        for value in fields.iter_mut().flat_map(|field| [&mut field.change.before, &mut field.change.after]) {
            truncated |= value.take_if(|value| value.to_string().len() > MAX_VALUE_BYTES).is_some();
        }
        Self { object: drift.object, state: drift.state, fields, truncated }
    }
}
