//! The records that kubeplan stores, and the one error type that reaches a caller.
//!
//! The serde form of a record is its stored format: members may be added with a default, and are
//! never renamed. `tests/fixtures` holds a database that every version must open.

mod access;
mod apply;
mod audit;
mod drift;
mod error;
mod hook;
mod plan;
mod settings;
mod stack;
mod subscription;
mod values;

pub use access::{ActAs, Rights, Role, Token, stack_patterns};
pub use apply::{Apply, ApplyEvent, ApplyStatus, ObjectResult, Outcome, Progress};
pub use audit::{AuditAction, AuditEntry};
pub use drift::{Drift, DriftEvent, DriftField, DriftState, Hold, Transition};
pub use error::{Code, Error, Failure, Issue, Result, Staleness};
pub use hook::{Delivery, DeliveryStatus, GitCredentials, Hook, HookKind, HookMode, HookSecrets, Repository};
pub use plan::{
    Action, Approval, Cause, Consent, Edit, Effect, EffectCode, Handover, Phase, Plan, PlanBody, PlanState, PlanStatus,
    PlanStep, PlannedField, Requirement, Summary, Verified, Warning, WarningCode, Wave, Write,
};
pub use settings::{SelfHeal, Settings, WaitRule};
pub use stack::{Basis, Held, Inventory, Revision, RevisionOutcome, Stack};
pub use subscription::{Burst, Event, EventType, Message, MessageFormat, MessageStatus, Receiver, Subscription};
pub use values::{Actor, Digest, Id, Labels, Name, Period, Time};
