//! Bounds on concurrent work and buffered bytes. Past them the answer is `overloaded`.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    config::Limits,
    manifest::{self, Submission},
    model::{Code, Error, Result},
};

/// Reading is the only step whose memory is many times its input, and it uses every core anyway.
const CONCURRENT_READS: usize = 4;

pub struct Capacity {
    work: Arc<Semaphore>,
    kibibytes: Arc<Semaphore>,
    reads: Arc<Semaphore>,
    limits: manifest::Limits,
}

/// One plan's or apply's share, given back when it is dropped.
pub struct Reservation {
    _work: OwnedSemaphorePermit,
    kibibytes: OwnedSemaphorePermit,
}

/// A submission as it arrives.
pub struct Body {
    bytes: Vec<u8>,
    limit: usize,
    reservation: Reservation,
}

fn overloaded<E>(_: E) -> Error {
    Code::Overloaded.because("kubeplan has as much work as it may take. Try again shortly.")
}

impl Capacity {
    pub fn new(limits: &Limits) -> Self {
        let semaphore = |permits: usize| Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS)));
        Self {
            work: semaphore(limits.concurrent_work),
            kibibytes: semaphore(limits.buffered_bytes.max(limits.body_bytes).div_ceil(1024)),
            reads: semaphore(CONCURRENT_READS),
            limits: manifest::Limits { bytes: limits.body_bytes, objects: limits.objects },
        }
    }

    pub fn reserve(&self) -> Result<Reservation> {
        let take =
            |semaphore: &Arc<Semaphore>, permits| semaphore.clone().try_acquire_many_owned(permits).map_err(overloaded);
        Ok(Reservation { _work: take(&self.work, 1)?, kibibytes: take(&self.kibibytes, 0)? })
    }

    /// An empty body to push into. One that is announced as too long is refused at once.
    pub fn body(&self, announced: Option<u64>) -> Result<Body> {
        let body = Body { bytes: Vec::new(), limit: self.limits.bytes, reservation: self.reserve()? };
        body.check(announced.map_or(0, |length| length.try_into().unwrap_or(usize::MAX))).map(|()| body)
    }

    pub(super) async fn read(&self, Body { bytes, mut reservation, .. }: Body) -> Result<(Submission, Reservation)> {
        let (turn, limits) = (self.reads.clone().acquire_owned().await, self.limits);
        let submission = tokio::task::spawn_blocking(move || (manifest::read(&bytes, limits), turn).0).await??;
        // An archive grows when it is unpacked.
        reservation.grow_to(
            submission.documents.iter().map(|document| document.manifest.text().len()).sum::<usize>().min(limits.bytes),
        )?;
        Ok((submission, reservation))
    }
}

impl Reservation {
    fn grow_to(&mut self, bytes: usize) -> Result<()> {
        let more = bytes.div_ceil(1024).saturating_sub(self.kibibytes.num_permits()).try_into().map_err(overloaded)?;
        self.kibibytes.merge(self.kibibytes.semaphore().clone().try_acquire_many_owned(more).map_err(overloaded)?);
        Ok(())
    }
}

impl Body {
    fn check(&self, length: usize) -> Result<()> {
        if length > self.limit { Err(Error::too_large("The request body", self.limit, "bytes")) } else { Ok(()) }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        self.check(self.bytes.len() + chunk.len())?;
        self.reservation.grow_to(self.bytes.len() + chunk.len())?;
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
