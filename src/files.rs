//! Small files that people make or keep: the configuration, tokens and keys.

use std::{fs, io::Write, path::Path};

use anyhow::Context;

/// The text, however an editor has saved it: with a byte order mark, or as UTF-16.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let shown = || std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", shown().display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_malformed, "{} is not text; save it as UTF-8", shown().display());
    Ok(text.into_owned())
}

/// Writes a file that only its owner can read, whole or not at all.
pub fn write_private(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(fs::File::open(directory)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
