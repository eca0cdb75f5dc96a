use std::{process::ExitCode, thread, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    // The allocator returns freed memory only while it is in use, so an idle service would keep its peak.
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_secs(2));
            mimalloc::collect(false);
        }
    });
    kubeplan::cli::run().await
}
