//! One commit on disk, and the rule that no path in it leads outside. Everything here blocks.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use tempfile::TempDir;

use super::{disk, invalid};
use crate::{
    manifest::is_manifest_file,
    model::{Error, Result},
};

pub struct Checkout {
    pub commit: String,
    /// Absolute, with no links in it.
    pub root: PathBuf,
    /// An empty folder outside `root`, for the programs.
    pub home: PathBuf,
    pub entries: Vec<Entry>,
    pub _scratch: TempDir,
}

pub struct Entry {
    /// From the top of the repository.
    pub path: PathBuf,
    pub kind: EntryKind,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Link,
    Submodule,
}

impl Checkout {
    /// What `path` means in `folder`, if that exists and is inside the checkout. `..` is taken off
    /// before links are followed, as Go programs do it.
    pub fn resolve(&self, folder: &Path, path: impl AsRef<Path>) -> Option<PathBuf> {
        let mut joined = folder.to_owned();
        for part in path.as_ref().components() {
            match part {
                Component::Normal(name) => joined.push(name),
                Component::CurDir => {}
                Component::ParentDir if joined != self.root => drop(joined.pop()),
                _ => return None,
            }
        }
        joined.canonicalize().ok().filter(|real| real.starts_with(&self.root))
    }

    /// A path inside the checkout, as the repository has it.
    pub fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn entries_in<'c>(&'c self, folder: &'c Path) -> impl Iterator<Item = &'c Entry> {
        self.entries.iter().filter(move |entry| entry.path.starts_with(self.relative(folder)))
    }

    /// Finds the hook's folder, and removes every link that leads outside, so that no program can
    /// follow one. In the folder itself that is an error, as a submodule is: what is left out of a
    /// submission would be deleted from the cluster.
    pub fn confine(&self, path: &str) -> Result<PathBuf> {
        let folder = self.resolve(&self.root, path).filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| invalid(format!("The repository has no folder `{path}`.")))?;
        if let Some(entry) = self.entries_in(&folder).find(|entry| entry.kind == EntryKind::Submodule) {
            let path = entry.path.display();
            return Err(invalid(format!("{path} is a submodule, and those are not fetched. Commit its files.")));
        }
        let links = self.entries.iter().filter(|entry| entry.kind == EntryKind::Link);
        let strays: Vec<_> = links.filter(|link| self.resolve(&self.root, &link.path).is_none()).collect();
        for link in strays {
            if link.path.starts_with(self.relative(&folder)) {
                let path = link.path.display();
                return Err(invalid(format!("{path} is a link to something that is not in the repository.")));
            }
            fs::remove_file(self.root.join(&link.path)).map_err(disk)?;
        }
        Ok(folder)
    }

    /// The manifests in and below `folder`, less hidden ones, as a tar.
    pub fn pack(&self, folder: &Path, limit: usize) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for entry in self.entries_in(folder) {
            let (file, name) = (self.root.join(&entry.path), entry.path.strip_prefix(self.relative(folder)));
            let Ok(name) = name else { continue };
            if name.iter().any(|part| part.as_encoded_bytes().starts_with(b".")) {
                continue;
            }
            let facts = file.metadata().map_err(disk)?;
            if facts.is_dir() {
                let path = entry.path.display();
                return Err(invalid(format!("{path} is a link to a folder. Link its files, or use a Kustomization.")));
            }
            if !is_manifest_file(name) {
                continue;
            }
            if (archive.get_ref().len() as u64).saturating_add(facts.len()) > limit as u64 {
                return Err(Error::too_large("The folder of manifests", limit, "bytes"));
            }
            let mut header = tar::Header::new_gnu();
            header.set_size(facts.len());
            archive.append_data(&mut header, name, fs::File::open(&file).map_err(disk)?).map_err(disk)?;
        }
        archive.into_inner().map_err(disk)
    }
}
