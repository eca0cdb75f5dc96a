//! Any body is read or refused. What is read can be unpacked, and every fault has a line of the body.

#![no_main]

use std::sync::LazyLock;

use kubeplan_fuzz::{
    manifest::{Finding, Flaw, Limits, read},
    object::{Path, walk},
};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Coverage is repeatable only if all the work is on the fuzzer's own thread.
static POOL: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().unwrap());

libfuzzer_sys::fuzz_target!(|body: &[u8]| POOL.install(|| check(body)));

fn check(body: &[u8]) {
    let Ok(mut submission) = read(body, Limits { bytes: 1 << 20, objects: 200 }) else { return };
    assert!(!submission.documents.is_empty() || !submission.findings.is_empty());
    for document in &submission.documents {
        let manifest = document.manifest.unpack();
        assert_eq!(manifest["kind"], document.object.kind);
        assert_eq!(manifest["metadata"]["name"], document.object.name);
        let mut last = Path::default();
        walk(&manifest, &mut Path::default(), &mut |path, _| last.clone_from(path));
        submission.findings.extend(document.findings([Flaw::at(&last, "a fault")]));
        assert!(document.place().is_some());
    }
    let is_packed = body.starts_with(&[0x1f, 0x8b]);
    let lines = 2 + body.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    for issue in Finding::report(submission.findings).0.errors {
        assert!(is_packed || issue.line.is_none_or(|line| (1..=lines).contains(&line)), "{issue:?}");
    }
}
