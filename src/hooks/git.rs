//! Fetching the head of a branch with the git program.

use std::{
    ffi::OsStr,
    fs::DirBuilder,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempDir;

use super::{
    checkout::{Checkout, Entry, EntryKind},
    checkouts, disk,
    program::{Bounds, Exit, Program},
};
use crate::{
    config::Config,
    model::{Code, Error, GitCredentials, Repository, Result},
};

const MAX_FILES: usize = 200_000;
const MAX_LISTING_BYTES: usize = 64 << 20;
const HEAD: &str = "refs/heads/fetched";

/// What git is given of the service's environment: its helpers, the proxy and the trusted authorities.
const INHERITED: [&str; 10] = [
    "PATH",
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
];

const SETTINGS: [(&str, &str); 7] = [
    // A redirect would take the fetch, and the credentials, to an address that nobody configured.
    ("http.followRedirects", "false"),
    ("core.hooksPath", "/dev/null"),
    ("transfer.fsckObjects", "true"),
    // One pack, whose size can be watched as it arrives.
    ("fetch.unpackLimit", "1"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
    ("core.fsync", "none"),
];

struct Git<'g> {
    /// Holds `git`, `home` and `tree` side by side, so that nothing in the tree is git's own.
    folder: PathBuf,
    repository: &'g Repository,
    credentials: Option<&'g GitCredentials>,
    bounds: Bounds,
}

/// The branch as it is now, with no history and no submodules.
pub async fn fetch(config: &Config, repository: &Repository, credentials: Option<&GitCredentials>) -> Result<Checkout> {
    let (scratch, folder) = make_folders(&checkouts(config)).map_err(disk)?;
    let bounds = Bounds { time: config.hooks.program_timeout, output_bytes: MAX_LISTING_BYTES };
    let (git, limit) = (Git { folder, repository, credentials, bounds }, config.hooks.checkout_bytes);
    let too_large = || Error::too_large("The repository", limit, "bytes");
    git.output(&["init", "--quiet", "--bare", "--template="]).await?;
    tokio::select! {
        fetched = git.download() => fetched?,
        () = git.outgrown(limit) => return Err(too_large()),
    }
    let commit = String::from_utf8_lossy(&git.output(&["rev-parse", "--verify", HEAD]).await?).trim().to_owned();
    let listing = git.output(&["ls-tree", "-r", "-l", "-z", HEAD]).await?;
    let entries: Option<Vec<_>> = listing.split(|byte| *byte == 0).filter(|line| !line.is_empty()).map(entry).collect();
    let entries = entries.ok_or_else(|| Error::internal("git ls-tree printed a line of an unknown form"))?;
    if entries.len() > MAX_FILES {
        return Err(Error::too_large("The repository", MAX_FILES, "files"));
    }
    if entries.iter().fold(0, |sum: usize, entry| sum.saturating_add(entry.bytes)) > limit {
        return Err(too_large());
    }
    git.output(&["--work-tree=../tree", "read-tree", "--reset", "-u", HEAD]).await?;
    Ok(Checkout { commit, root: git.folder.join("tree"), home: git.folder.join("home"), entries, _scratch: scratch })
}

fn make_folders(parent: &Path) -> std::io::Result<(TempDir, PathBuf)> {
    DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
    let scratch = TempDir::with_prefix_in("checkout-", parent)?;
    let folder = scratch.path().canonicalize()?;
    ["home", "tree"].iter().try_for_each(|name| std::fs::create_dir(folder.join(name)))?;
    Ok((scratch, folder))
}

/// Reads `MODE TYPE ID SIZE<tab>PATH`.
fn entry(line: &[u8]) -> Option<Entry> {
    let (facts, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
    let mut facts = str::from_utf8(facts).ok()?.split_whitespace();
    let kind = match facts.next()? {
        "120000" => EntryKind::Link,
        "160000" => EntryKind::Submodule,
        _ => EntryKind::File,
    };
    Some(Entry { kind, bytes: facts.last()?.parse().unwrap_or(0), path: OsStr::from_bytes(path.get(1..)?).into() })
}

fn basic(GitCredentials { username, password }: &GitCredentials) -> String {
    BASE64_STANDARD.encode(format!("{username}:{password}"))
}

impl Git<'_> {
    async fn run(&self, arguments: &[&str]) -> Result<Exit> {
        let mut git = Program::find("git", &self.folder.join("home"))?;
        let command = git.command.args(arguments).env("GIT_DIR", self.folder.join("git"));
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.env("GIT_ALLOW_PROTOCOL", "https:http:git");
        // In the environment, since anyone on the machine can read a process's arguments.
        let header = self.credentials.map(|credentials| format!("Authorization: Basic {}", basic(credentials)));
        let settings: Vec<_> =
            SETTINGS.into_iter().chain(header.as_deref().map(|it| ("http.extraHeader", it))).collect();
        command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (key, value)) in settings.into_iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.run(self.bounds).await
    }

    async fn output(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        match self.run(arguments).await? {
            Exit::Printed(bytes) => Ok(bytes),
            Exit::Complained(complaint) => Err(self.failure(&complaint)),
        }
    }

    async fn download(&self) -> Result<()> {
        let refspec = format!("+refs/heads/{}:{HEAD}", self.repository.branch);
        let fetch = |depth| {
            ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", depth, "--", &self.repository.url, &refspec]
        };
        match self.run(&fetch("--depth=1")).await? {
            Exit::Printed(_) => Ok(()),
            // A server of static files can only give the whole history.
            Exit::Complained(complaint) if complaint.contains("does not support shallow") => {
                self.output(&fetch("--force")).await.map(drop)
            }
            Exit::Complained(complaint) => Err(self.failure(&complaint)),
        }
    }

    /// Returns once more than `limit` bytes have arrived.
    async fn outgrown(&self, limit: usize) {
        let size = || -> u64 {
            let packs = std::fs::read_dir(self.folder.join("git/objects/pack")).into_iter().flatten().flatten();
            packs.filter_map(|pack| Some(pack.metadata().ok()?.len())).sum()
        };
        while size() <= limit as u64 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn failure(&self, complaint: &str) -> Error {
        let line = complaint.lines().find(|line| line.starts_with("fatal:") || line.starts_with("error:"));
        let mut cause = line.unwrap_or("it gave no reason").replace(char::is_control, " ");
        if cause.contains("could not read Username") {
            "the host wants credentials, or refused those of the hook".clone_into(&mut cause);
        }
        for secret in self.credentials.into_iter().flat_map(|given| [basic(given), given.password.clone()]) {
            cause = cause.replace(&secret, "(sensitive)");
        }
        let Repository { url, branch, .. } = self.repository;
        Code::FetchFailed.because(format!(
            "git could not fetch {branch} from {url} ({cause:.300}). Check the hook's address, branch and credentials; \
             redirects are not followed."
        ))
    }
}
