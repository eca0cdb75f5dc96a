//! Blanking what a new `sensitive` rule may hide in stored errors.
//!
//! Everything else is masked on its way out. An error is stored without the manifest whose values it
//! may quote, so nothing could tell later which of its words to hide.

use serde::{Serialize, de::DeserializeOwned};
use sqlx::AssertSqlSafe;

use super::{Store, Transaction};
use crate::{
    model::{Apply, Delivery, Error, Event, Result},
    object::{Rule, StackName},
};

const BLANKED: &str = "This message could show a value that is now sensitive. Plan again to see it masked.";

impl Store {
    pub(super) async fn redact_errors(
        &self,
        transaction: &mut Transaction,
        stack: &StackName,
        rules: &[&Rule],
    ) -> Result<()> {
        if rules.is_empty() {
            return Ok(());
        }
        let mut redaction = Redaction { store: self, transaction, stack, rules };
        redaction.rewrite("applies", "stack = ?", |apply: &mut Apply| apply.error.as_mut()).await?;
        let of_stack = "hook IN (SELECT name FROM hooks WHERE record ->> 'stack' = ?)";
        redaction.rewrite("deliveries", of_stack, |delivery: &mut Delivery| delivery.error.as_mut()).await?;
        let unsent = "status = 'pending' AND record ->> 'stack' = ?";
        redaction.rewrite("outbox", unsent, error_of_event).await
    }
}

fn error_of_event(event: &mut Event) -> Option<&mut Error> {
    match event {
        Event::ApplyEnded { apply, .. } => apply.error.as_mut(),
        Event::DeliveryFailed { delivery, .. } => delivery.error.as_mut(),
        _ => None,
    }
}

struct Redaction<'r> {
    store: &'r Store,
    transaction: &'r mut Transaction,
    stack: &'r StackName,
    rules: &'r [&'r Rule],
}

impl Redaction<'_> {
    /// `condition` takes the stack's name.
    async fn rewrite<T: Serialize + DeserializeOwned>(
        &mut self,
        table: &'static str,
        condition: &'static str,
        error: fn(&mut T) -> Option<&mut Error>,
    ) -> Result<()> {
        let rows = sqlx::query_as(AssertSqlSafe(format!("SELECT id, sealed FROM {table} WHERE {condition}")));
        let rows: Vec<(String, Vec<u8>)> = rows.bind(self.stack).fetch_all(&mut **self.transaction).await?;
        for (id, sealed) in rows {
            let mut record: T = self.store.vault.open(&sealed)?;
            if error(&mut record).is_some_and(|error| self.blank(error)) {
                let update = sqlx::query(AssertSqlSafe(format!("UPDATE {table} SET sealed = ? WHERE id = ?")));
                update.bind(self.store.vault.seal(&record)?).bind(id).execute(&mut **self.transaction).await?;
            }
        }
        Ok(())
    }

    /// Says whether there was anything to blank.
    fn blank(&self, Error(failure): &mut Error) -> bool {
        let selected = failure.errors.iter_mut().filter(|issue| {
            issue.object.as_ref().is_some_and(|object| self.rules.iter().any(|rule| rule.selects(object)))
        });
        selected.map(|issue| BLANKED.clone_into(&mut issue.message)).count() > 0
    }
}
