//! Faults in a submission, and where in its text they are.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::locate::Lines;
use crate::{
    model::{Code, Error, Issue},
    object::{ObjectRef, Path, Step},
};

/// More errors than anyone reads. The count of the rest is given.
const MAX_REPORTED: usize = 500;

/// One document's part of a file.
pub struct Chunk {
    pub file: Option<Arc<str>>,
    pub source: Arc<String>,
    pub range: Range<usize>,
    /// How many lines of the file come before it.
    pub lines_before: usize,
    /// Found once, since each object of a long list may ask.
    pub object_lines: OnceLock<Lines>,
}

impl Chunk {
    pub fn text(&self) -> &str {
        self.source.get(self.range.clone()).unwrap_or_default()
    }
}

/// A place in a chunk. Its line is worked out only if it is reported.
#[derive(Clone)]
pub struct Origin {
    pub chunk: Arc<Chunk>,
    pub path: Path,
}

impl Origin {
    pub fn join(&self, step: Step) -> Self {
        Self { chunk: self.chunk.clone(), path: self.path.join(step) }
    }

    pub fn describe(&self) -> String {
        let lines = self.chunk.object_lines.get_or_init(|| Lines::of_objects(self.chunk.text()));
        let line = self.chunk.lines_before + lines.get(&self.path);
        self.chunk.file.as_ref().map_or(format!("line {line}"), |file| format!("{file}, line {line}"))
    }
}

/// A fault inside one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    pub path: Path,
    pub message: String,
}

impl Flaw {
    pub fn at(path: &Path, message: impl Into<String>) -> Self {
        Self { path: path.clone(), message: message.into() }
    }

    pub fn whole(message: impl Into<String>) -> Self {
        Self::at(&Path::default(), message)
    }
}

pub struct Finding {
    issue: Issue,
    origin: Option<Origin>,
}

impl Finding {
    pub fn general(file: Option<&str>, message: impl Into<String>) -> Self {
        let issue =
            Issue { message: message.into(), file: file.map(str::to_owned), line: None, object: None, path: None };
        Self { issue, origin: None }
    }

    pub(super) fn at_line(file: Option<&str>, line: usize, message: impl Into<String>) -> Self {
        let mut finding = Self::general(file, message);
        finding.issue.line = Some(line);
        finding
    }

    pub(super) fn new(origin: Option<Origin>, object: Option<&ObjectRef>, flaw: Flaw) -> Self {
        let mut finding = Self::general(origin.as_ref().and_then(|origin| origin.chunk.file.as_deref()), flaw.message);
        finding.issue.object = object.cloned();
        finding.issue.path = Some(flaw.path).filter(|path| !path.0.is_empty());
        Self { origin, ..finding }
    }

    /// One error for all the findings, in the order of the text.
    pub fn report(mut findings: Vec<Self>) -> Error {
        let total = findings.len();
        findings.truncate(MAX_REPORTED);
        let mut by_chunk: HashMap<*const Chunk, Vec<(&Origin, &mut Issue)>> = HashMap::new();
        for Self { issue, origin } in &mut findings {
            if let Some(origin) = origin {
                by_chunk.entry(Arc::as_ptr(&origin.chunk)).or_default().push((origin, issue));
            }
        }
        for group in by_chunk.into_values() {
            let text = group.first().map_or("", |(origin, _)| origin.chunk.text());
            let lines = Lines::of_paths(text, group.iter().map(|(origin, _)| &origin.path));
            for (origin, issue) in group {
                issue.line = Some(origin.chunk.lines_before + lines.get(&origin.path));
            }
        }
        let mut errors: Vec<Issue> = findings.into_iter().map(|finding| finding.issue).collect();
        errors.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        let detail = match total {
            1 => "The submission has an error, so nothing was planned. Fix it and send it again.".to_owned(),
            _ if total > MAX_REPORTED => {
                format!(
                    "The submission has {total} errors, so nothing was planned. The first {MAX_REPORTED} are listed."
                )
            }
            _ => format!("The submission has {total} errors, so nothing was planned. Fix them and send it again."),
        };
        Code::InvalidManifest.because(detail).with(|failure| failure.errors = errors)
    }
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Finding::report(vec![finding])
    }
}
