//! A tar or tar.gz of a folder, unpacked in memory.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Component, Path},
};

use flate2::read::MultiGzDecoder;

use super::Finding;
use crate::model::{Error, Result};

/// Inflates `bytes` if they are gzip.
pub fn inflate(bytes: &[u8], limit: usize) -> Result<Option<Vec<u8>>> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(None);
    }
    // The first pass keeps nothing, so that a bomb costs no memory.
    let size = io::copy(&mut MultiGzDecoder::new(bytes).take(limit as u64 + 1), &mut io::sink()).map_err(damaged)?;
    if size > limit as u64 {
        return Err(Error::too_large("The unpacked archive", limit, "bytes"));
    }
    let mut inflated = Vec::with_capacity(size as usize);
    MultiGzDecoder::new(bytes).read_to_end(&mut inflated).map_err(damaged)?;
    Ok(Some(inflated))
}

pub fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(257..262) == Some(b"ustar") && bytes.iter().take(257).any(|byte| *byte == 0)
}

fn damaged(_: io::Error) -> Error {
    Finding::general(None, "The archive is damaged or cut short. Send it whole, with curl's --data-binary.").into()
}

/// The YAML and JSON files by name, less hidden ones and what macOS adds.
pub fn files(tar: &[u8]) -> Result<BTreeMap<String, &[u8]>> {
    // Cut between two files, an archive would read as a smaller stack.
    if !tar.ends_with(&[0; 1024]) {
        return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
    }
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let Some(name) = visible_name(&entry.path().map_err(damaged)?) else { continue };
        let kind = entry.header().entry_type();
        if let Some(remedy) = needs_rendering(&name) {
            return Err(Finding::general(Some(&name), remedy).into());
        }
        if kind.is_dir() || !is_manifest_file(Path::new(&name)) {
            continue;
        }
        if !kind.is_file() {
            let message = "This is a link, not a file. Pack what it points to: tar --dereference --hard-dereference.";
            return Err(Finding::general(Some(&name), message).into());
        }
        let content = tar.get(entry.raw_file_position() as usize..).and_then(|rest| rest.get(..entry.size() as usize));
        files.insert(name, content.ok_or_else(|| damaged(io::ErrorKind::UnexpectedEof.into()))?);
    }
    Ok(files)
}

/// Whether a file in a folder is read for manifests, by its name.
pub fn is_manifest_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

pub const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

fn visible_name(path: &Path) -> Option<String> {
    let parts = path.components().filter(|part| matches!(part, Component::Normal(_)));
    let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
    (!parts.iter().any(|part| part.starts_with('.') || part == "__MACOSX")).then(|| parts.join("/"))
}

pub const KUSTOMIZE_REMEDY: &str =
    "This is a Kustomization, which has to be built first. Send the output of `kubectl kustomize FOLDER`.";
pub const CHART_REMEDY: &str = "This is a Helm chart, which has to be rendered first. Send the output of `helm template NAME CHART --include-crds`.";

fn needs_rendering(name: &str) -> Option<&'static str> {
    match name.rsplit('/').next()? {
        file if KUSTOMIZATION_FILES.contains(&file) => Some(KUSTOMIZE_REMEDY),
        "Chart.yaml" => Some(CHART_REMEDY),
        _ => None,
    }
}
