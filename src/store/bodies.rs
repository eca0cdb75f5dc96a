//! Manifests and snapshots, addressed by their keyed digest.

use std::collections::HashMap;

use sqlx::QueryBuilder;

use super::{Entry, Store, Transaction, columns::BATCH};
use crate::{
    model::{Digest, Error, Result},
    object::Packed,
};

/// Bodies that were asked for together.
#[derive(Default)]
pub struct Bodies(HashMap<Digest, Packed>);

impl Bodies {
    /// Adds those of an entry that is not stored yet.
    pub fn include(&mut self, entry: &Entry) {
        self.0.extend(entry.addressed_bodies().map(|(digest, body)| (digest, body.clone())));
    }

    pub fn get(&self, digest: &Digest) -> Result<&Packed> {
        self.0.get(digest).ok_or_else(|| Error::internal("a stored body is missing"))
    }
}

impl Store {
    pub async fn bodies(&self, digests: impl IntoIterator<Item = Digest>) -> Result<Bodies> {
        let digests: Vec<Digest> = digests.into_iter().collect();
        let mut bodies = Bodies::default();
        for batch in digests.chunks(BATCH) {
            let mut query = QueryBuilder::new("SELECT digest, sealed FROM bodies WHERE digest IN (");
            let mut list = query.separated(",");
            for digest in batch {
                list.push_bind(digest);
            }
            let rows: Vec<(Digest, Vec<u8>)> =
                query.push(")").build_query_as().persistent(batch.len() <= 8).fetch_all(&self.reader).await?;
            for (digest, sealed) in rows {
                let text = String::from_utf8(self.vault.open_bytes(&sealed)?).map_err(Error::internal)?;
                bodies.0.insert(digest, Packed::from_text(text).map_err(Error::internal)?);
            }
        }
        Ok(bodies)
    }

    pub(super) async fn insert_bodies(transaction: &mut Transaction, sealed: &[(Digest, Vec<u8>)]) -> Result<()> {
        for batch in sealed.chunks(BATCH) {
            let mut query = QueryBuilder::new("INSERT INTO bodies (digest, sealed) ");
            query.push_values(batch, |mut row, (digest, sealed)| {
                row.push_bind(digest).push_bind(sealed);
            });
            query.push(" ON CONFLICT DO NOTHING").build().persistent(false).execute(&mut **transaction).await?;
        }
        Ok(())
    }
}
