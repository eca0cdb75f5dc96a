//! Finds the control plane's programs: on `PATH`, or else in a cache folder that is filled from
//! conda-forge on first use.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::Process;

const VERSION: &str = "1.34.3";
const NAMES: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

pub(super) struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
}

impl Programs {
    pub async fn find() -> Result<Self> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
        Self::find_in(&env::var_os("PATH").unwrap_or_default(), cache.as_deref()).await
    }

    async fn find_in(path: &OsStr, cache: Option<&Path>) -> Result<Self> {
        if let Some(programs) = Self::all_on(path) {
            return Ok(programs);
        }
        let cache = cache.with_context(|| format!("neither XDG_CACHE_HOME nor HOME is set. {}", advice(path)))?;
        let folder = std::path::absolute(cache.join("kubeplan"))?;
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;

        // A conda prefix cannot be moved into place, so a lock and a mark stand in for a rename.
        let lock = File::create(folder.join("install.lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        let prefix = folder.join(format!("kubernetes-{VERSION}"));
        let (bin, complete) = (prefix.join("bin"), prefix.join(".complete"));
        if let Some(programs) = Self::all_on(bin.as_os_str()).filter(|_| complete.exists()) {
            return Ok(programs);
        }
        let Some(installer) = INSTALLERS.iter().find_map(|name| locate(name, path)) else { bail!(advice(path)) };
        install(&installer, &prefix, &folder.join("install.log")).await?;
        File::create(complete)?;
        Self::all_on(bin.as_os_str()).with_context(|| format!("{} is incomplete. {}", bin.display(), advice(path)))
    }

    fn all_on(path: &OsStr) -> Option<Self> {
        let [etcd, api_server, controller_manager, kubectl] = NAMES.map(|name| locate(name, path));
        Some(Self { etcd: etcd?, api_server: api_server?, controller_manager: controller_manager?, kubectl: kubectl? })
    }
}

fn locate(name: &str, path: &OsStr) -> Option<PathBuf> {
    // The programs run in the sandbox's directory, where a relative path would mean something else.
    std::path::absolute(which::which_in(name, Some(path), ".").ok()?).ok()
}

fn packages() -> [String; 3] {
    [format!("kubernetes-server={VERSION}"), format!("kubernetes-client={VERSION}"), "etcd".to_owned()]
}

fn advice(path: &OsStr) -> String {
    let missing: Vec<_> = NAMES.into_iter().filter(|name| locate(name, path).is_none()).collect();
    format!(
        "The sandbox needs these programs on PATH: {}. Install micromamba, mamba or conda, and kubeplan fetches them \
         itself. Or install the conda-forge packages `{}`, or the same programs from elsewhere, and add them to PATH.",
        missing.join(", "),
        packages().join(" "),
    )
}

async fn install(installer: &Path, prefix: &Path, log: &Path) -> Result<()> {
    tracing::info!(prefix = %prefix.display(), "installing Kubernetes {VERSION} for the sandbox; this happens once");
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot remove the unfinished {}", prefix.display()))?;
    }
    let mut process = Process::spawn(installer, log, |command| {
        command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        command.arg(prefix).args(packages());
    })?;
    loop {
        match process.exit_status() {
            Some(status) if status.success() => return Ok(()),
            Some(status) => bail!("{} failed ({status}). {}", installer.display(), process.last_words()),
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Written by a child, since a file that this process has open for writing cannot be run.
    fn script(folder: &Path, name: &str, body: &str) {
        let write = r#"printf '#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n' "$1" >"$0" && chmod +x "$0""#;
        assert!(Command::new("sh").args(["-c", write]).arg(folder.join(name)).arg(body).status().unwrap().success());
    }

    #[tokio::test]
    async fn without_an_installer_the_error_says_what_to_install() {
        let folder = tempfile::tempdir().unwrap();
        script(folder.path(), "kubectl", "");
        let error = Programs::find_in(folder.path().as_os_str(), Some(folder.path())).await.err().unwrap().to_string();
        assert!(error.contains("PATH: etcd, kube-apiserver, kube-controller-manager."), "{error}");
        assert!(error.contains("kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd"), "{error}");
    }

    #[tokio::test]
    async fn two_starts_at_once_install_once() {
        let folder = tempfile::tempdir().unwrap();
        let fill = format!(r#"for name in {}; do install -m 755 /dev/null "$7/bin/$name"; done"#, NAMES.join(" "));
        script(folder.path(), "mamba", &format!(r#"echo ran; mkdir -p "$7/bin"; {fill}"#));
        let find = || Programs::find_in(folder.path().as_os_str(), Some(folder.path()));
        let (first, second) = tokio::join!(find(), find());
        assert_eq!(first.unwrap().etcd, second.unwrap().etcd);
        assert_eq!(fs::read_to_string(folder.path().join("kubeplan/install.log")).unwrap(), "ran\n");
    }

    #[tokio::test]
    async fn a_failed_install_is_reported_and_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        script(folder.path(), "conda", r#"mkdir -p "$7/bin"; echo no network; exit 1"#);
        for _ in 0..2 {
            let error = Programs::find_in(folder.path().as_os_str(), Some(folder.path())).await.err().unwrap();
            assert!(error.to_string().ends_with("no network"), "{error}");
        }
    }
}
