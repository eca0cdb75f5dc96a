//! Child processes that never outlive their parent.
//!
//! Destructors do not run after `kill -9`, nor for a value in a static. What the kernel always does
//! is close pipes, so each program has a watcher beside it that waits for one to close.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

/// The shell becomes the program, which so keeps the child's id. The watcher ends their process
/// group, whose id cannot be reused while the watcher is in it. The group is their own.
const GUARDIAN: &str = r#"exec 3<&0
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-"#;

const LOG_TAIL_LINES: usize = 15;

/// A running program. It ends when this is dropped, or when this process ends in any way.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts a program with its output appended to `log`. `configure` adds arguments and
    /// environment.
    pub fn spawn(program: impl AsRef<OsStr>, log: &Path, configure: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARDIAN, "kubeplan-guardian"]).arg(program);
        configure(&mut command);
        // Outside the terminal's group, Ctrl-C reaches only the parent, which then shuts down in order.
        command.process_group(0).stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { child: command.spawn()?, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How the program ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// The last lines of its output, for an error message.
    pub fn last_words(&self) -> String {
        let bytes = fs::read(&self.log).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let skipped = text.lines().count().saturating_sub(LOG_TAIL_LINES);
        let tail: Vec<_> = text.lines().skip(skipped).collect();
        format!("The end of {}:\n{}", self.log.display(), tail.join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the program has ended already. Waiting closes the watcher's pipe.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn ending(process: &mut Process) -> Option<ExitStatus> {
        (0..1000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            process.exit_status()
        })
    }

    #[test]
    fn a_program_ends_when_its_parents_pipe_closes() {
        let folder = tempfile::tempdir().unwrap();
        let mut process = Process::spawn("sleep", &folder.path().join("log"), |sleep| _ = sleep.arg("600")).unwrap();
        assert_eq!(process.exit_status(), None);
        drop(process.child.stdin.take());
        assert!(ending(&mut process).is_some_and(|status| !status.success()));
    }

    #[test]
    fn a_program_that_fails_leaves_its_status_and_output() {
        let folder = tempfile::tempdir().unwrap();
        let script = ["-c", "echo no such flag >&2; exit 3"];
        let mut process = Process::spawn("sh", &folder.path().join("log"), |sh| _ = sh.args(script)).unwrap();
        assert_eq!(ending(&mut process).and_then(|status| status.code()), Some(3));
        assert!(process.last_words().ends_with("no such flag"));
    }
}
