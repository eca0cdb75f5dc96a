//! What an operator needs: clusters, configuration, limits, metrics, backups and upgrades.

mod backups;
mod clusters;
mod deployment;
mod serving;
mod upgrades;

use std::path::{Path, PathBuf};

use crate::support::*;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Why the service does not start on this app's data, with these further arguments.
#[track_caller]
fn refusal_to_start(app: &TestApp, arguments: &[&str]) -> String {
    app.kill();
    let (folder, usual) = (scratch(), app.command());
    let process = kubeplan::sandbox::Process::spawn(BINARY, &folder.path().join("log"), |command| {
        command.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(app.data_dir()).args(arguments);
    });
    let mut process = process.unwrap();
    assert!(!eventually_ok(|| process.exit_status().ok_or("the service has started")).success());
    process.last_words()
}
