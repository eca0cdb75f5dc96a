//! Files, folders and standard input as the body of a plan.
//!
//! They travel as one archive, so that the service's errors name the file. Whatever is left out of a
//! submission is deleted from the cluster, so a source that cannot be read or is empty is an error.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, ensure};
use flate2::{Compression, write::GzEncoder};

use crate::manifest::is_manifest_file;

pub fn is_stdin(source: &Path) -> bool {
    source == Path::new("-")
}

pub fn body(sources: &[PathBuf]) -> anyhow::Result<Vec<u8>> {
    // It may be an archive already, which the service can tell.
    if let [only] = sources
        && (is_stdin(only) || !only.is_dir() && !is_manifest_file(only))
    {
        return read(only);
    }
    let mut files = Files::default();
    for source in sources {
        let (name, before) = (entry_name(source), files.by_name.len());
        if is_stdin(source) {
            files.add("stdin.yaml".into(), read(source)?)?;
        } else if source.is_dir() {
            files.add_folder(source, &name, &mut Vec::new())?;
            ensure!(files.by_name.len() > before, "{} holds no .yaml, .yml or .json file", source.display());
        } else {
            files.add(if is_manifest_file(&name) { name } else { name.with_added_extension("yaml") }, read(source)?)?;
        }
    }
    files.pack().context("cannot pack the manifests")
}

fn read(source: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let (name, outcome) = match is_stdin(source) {
        true => ("standard input".to_owned(), io::stdin().read_to_end(&mut bytes)),
        false => {
            (source.display().to_string(), fs::File::open(source).and_then(|mut file| file.read_to_end(&mut bytes)))
        }
    };
    outcome.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        !bytes.trim_ascii().is_empty(),
        "{name} is empty. To delete all of a stack's objects, use `kubeplan destroy`"
    );
    Ok(bytes)
}

/// The path as it was given, less what an archive cannot hold or the service would skip as hidden.
fn entry_name(source: &Path) -> PathBuf {
    let parts = source.components().filter(|part| matches!(part, Component::Normal(_)));
    parts
        .map(|part| part.as_os_str().to_string_lossy())
        .map(|part| if part.starts_with('.') || part == "__MACOSX" { format!("_{part}") } else { part.into_owned() })
        .collect()
}

#[derive(Default)]
struct Files {
    by_name: BTreeMap<PathBuf, Vec<u8>>,
}

impl Files {
    fn add(&mut self, name: PathBuf, content: Vec<u8>) -> anyhow::Result<()> {
        ensure!(!self.by_name.contains_key(&name), "{} is given twice; give each file once", name.display());
        self.by_name.insert(name, content);
        Ok(())
    }

    /// Follows links. `above` are the folders that lead here, by which a loop is seen.
    fn add_folder(&mut self, folder: &Path, name: &Path, above: &mut Vec<PathBuf>) -> anyhow::Result<()> {
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        let real = folder.canonicalize().with_context(|| unreadable(folder))?;
        ensure!(!above.contains(&real), "{} is a link to a folder that holds it", folder.display());
        above.push(real);
        for entry in fs::read_dir(folder).with_context(|| unreadable(folder))? {
            let file_name = entry.with_context(|| unreadable(folder))?.file_name();
            if file_name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let (path, name) = (folder.join(&file_name), name.join(&file_name));
            if fs::metadata(&path).with_context(|| unreadable(&path))?.is_dir() {
                self.add_folder(&path, &name, above)?;
            // A Kustomization goes along, so that the service can say that the folder must be built first.
            } else if is_manifest_file(&path) || file_name == "Kustomization" {
                self.add(name, fs::read(&path).with_context(|| unreadable(&path))?)?;
            }
        }
        above.pop();
        Ok(())
    }

    fn pack(self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (name, content) in self.by_name {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, content.as_slice())?;
        }
        archive.into_inner()?.finish()
    }
}
