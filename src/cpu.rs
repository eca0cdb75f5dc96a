//! Work that takes long only for many objects, kept from holding up other requests.

/// Up to this many objects, handing a thread over costs more than the work.
pub const FEW_OBJECTS: usize = 32;

/// Runs `work` here. For more than a few objects, this thread's other tasks first move to another.
pub fn for_objects<T>(count: usize, work: impl FnOnce() -> T) -> T {
    if count > FEW_OBJECTS { tokio::task::block_in_place(work) } else { work() }
}
