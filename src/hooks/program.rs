//! Running git, kustomize and helm: with no shell, none of the service's environment, and bounds on
//! time, memory and output.

use std::{path::Path, process::Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use super::invalid;
use crate::model::{Code, Error, Period, Result};

const MAX_COMPLAINT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub time: Period,
    pub output_bytes: usize,
}

pub struct Program {
    name: &'static str,
    pub command: Command,
}

/// How a program ended by itself.
pub enum Exit {
    Printed(Vec<u8>),
    /// Its standard error, which may quote the repository's secrets.
    Complained(String),
}

/// Kills a program, and whatever it started, if it is dropped while that runs.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // This fails only if they have all ended.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Program {
    /// `home` is an empty folder, so that the program finds no configuration, credentials or plugins.
    pub fn find(name: &'static str, home: &Path) -> Result<Self> {
        let path = which::which(name).ok().and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            Code::Internal.because(format!("The program {name} is not on kubeplan's PATH. Install it, and rerun."))
        })?;
        let mut command = Command::new(path);
        command.env_clear().env("HOME", home).env("TMPDIR", home).env("PATH", home).env("LC_ALL", "C");
        command.current_dir(home).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        Ok(Self { name, command })
    }

    pub async fn run(mut self, bounds: Bounds) -> Result<Exit> {
        let name = self.name;
        let broken = |error: std::io::Error| Error::internal(format!("cannot run {name}: {error}"));
        let mut child = self.command.spawn().map_err(broken)?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        #[cfg(target_os = "linux")]
        if let Some(leader) = group.0 {
            limit_memory(leader);
        }
        let (mut stdout, mut stderr) = (child.stdout.take(), child.stderr.take());
        let printed = async {
            let bytes = read(&mut stdout, (bounds.output_bytes as u64).saturating_add(1)).await.map_err(broken)?;
            match bytes.len() > bounds.output_bytes {
                true => Err(Error::too_large(&format!("The output of {name}"), bounds.output_bytes, "bytes")),
                false => Ok(bytes),
            }
        };
        let complaint = async {
            let start = read(&mut stderr, MAX_COMPLAINT_BYTES).await.map_err(broken)?;
            while !read(&mut stderr, MAX_COMPLAINT_BYTES).await.map_err(broken)?.is_empty() {}
            Ok(String::from_utf8_lossy(&start).into_owned())
        };
        let ended = async {
            let (printed, complaint) = tokio::try_join!(printed, complaint)?;
            let status = child.wait().await.map_err(broken)?;
            group.0 = None;
            match status.code() {
                Some(0) => Ok(Exit::Printed(printed)),
                Some(_) => Ok(Exit::Complained(complaint)),
                None => Err(invalid(format!("{name} was stopped ({status}). It may have run out of memory."))),
            }
        };
        let late = |_| {
            Code::RequestTimeout
                .because(format!("{name} did not finish within {}, which is hooks.program_timeout.", bounds.time))
        };
        tokio::time::timeout(bounds.time.duration(), ended).await.map_err(late)?
    }
}

async fn read(pipe: &mut Option<impl AsyncRead + Unpin>, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// A template can ask for any amount of memory.
#[cfg(target_os = "linux")]
fn limit_memory(process: Pid) {
    use rustix::process::{Resource, Rlimit, prlimit};
    const BYTES: Option<u64> = Some(2 << 30);
    // This fails only if the process has ended, or has a lower limit already.
    let _ = prlimit(Some(process), Resource::Data, Rlimit { current: BYTES, maximum: BYTES });
}
