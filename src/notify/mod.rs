//! Notifications: what happened is put in an outbox for each subscription, and sent from there.
//!
//! `collect` follows the audit log and the drift history, which are written in the transactions of
//! their causes, so nothing is lost to a crash. `send` posts each subscription's messages in order.
//! The two meet only in the store, and no apply or watch ever waits for either.

mod burst;
mod collect;
mod payload;
mod send;
mod slack;

use std::sync::Arc;

use crate::service::Service;

pub async fn run(service: Arc<Service>) {
    tokio::join!(collect::run(&service), send::run(&service));
}
