//! A request body to documents, as kubectl would read it.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use rayon::prelude::*;
use serde_json::Value;

use super::{
    Document, Finding, Limits, archive,
    finding::{Chunk, Origin},
    json,
    limits::{AliasBudget, Unreadable},
    yaml,
};
use crate::{
    model::{Error, Result},
    object::{Path, Step},
};

#[derive(Default)]
pub struct Submission {
    pub documents: Vec<Document>,
    /// Faults that do not keep the other documents from being checked.
    pub findings: Vec<Finding>,
    /// YAML and JSON files in an archive that hold no manifests.
    pub skipped_files: Vec<String>,
}

impl Submission {
    fn absorb(mut self, other: Self) -> Self {
        self.documents.extend(other.documents);
        self.findings.extend(other.findings);
        self.skipped_files.extend(other.skipped_files);
        self
    }

    fn of(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }
}

/// Reads YAML, JSON, or a tar or tar.gz of such files. It uses every core, and blocks.
pub fn read(body: &[u8], limits: Limits) -> Result<Submission> {
    if body.starts_with(b"PK\x03\x04") {
        return Err(Finding::general(None, "This is a zip archive. Send a tar or tar.gz: tar -czf - FOLDER.").into());
    }
    let inflated = archive::inflate(body, limits.bytes)?;
    let body = inflated.as_deref().unwrap_or(body);
    let reader = Reader { limits, aliases: AliasBudget::default(), objects: AtomicUsize::new(0) };
    let submission = match archive::is_tar(body) {
        true => (archive::files(body)?.into_par_iter().map(|(name, content)| reader.file(Some(name.into()), content)))
            .try_reduce(Submission::default, |a, b| Ok(a.absorb(b)))?,
        false => reader.file(None, body)?,
    };
    if submission.documents.is_empty() && submission.findings.is_empty() {
        let message = "The submission holds no objects. Send manifests as the body; to delete everything, plan with destroy=true.";
        return Err(Finding::general(None, message).into());
    }
    Ok(submission)
}

struct Reader {
    limits: Limits,
    aliases: AliasBudget,
    objects: AtomicUsize,
}

#[derive(Clone, Copy)]
enum Syntax {
    Json,
    Yaml,
}

impl Reader {
    fn file(&self, file: Option<Arc<str>>, bytes: &[u8]) -> Result<Submission> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if let Some(at) = text.find(['\u{fffd}', '\0']).filter(|_| malformed || text.contains('\0')) {
            let message = "This is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8.";
            return Ok(Submission::of(Finding::at_line(file.as_deref(), count_lines(&text[..at]) + 1, message)));
        }
        // Files that were joined with `cat` bring their byte order marks along.
        let source = Arc::new(text.replace("\n\u{feff}", "\n"));
        let submission = self.text(&file, &source)?;
        if !submission.documents.is_empty() {
            return Ok(submission);
        }
        let mentions = |word: &str| source.contains(word);
        Ok(match file {
            Some(file) if !mentions("apiVersion") && !(mentions("kind") && mentions("metadata")) => {
                let has_content = !submission.findings.is_empty();
                Submission {
                    skipped_files: Vec::from_iter(has_content.then(|| file.to_string())),
                    ..Submission::default()
                }
            }
            None if !source.trim_end().contains('\n')
                && mentions("apiVersion:")
                && mentions("kind:")
                && !source.starts_with('{') =>
            {
                let message =
                    "The body has lost its line breaks, as `curl -d` does to a file. Use --data-binary @FILE.";
                Submission::of(Finding::general(None, message))
            }
            _ => submission,
        })
    }

    fn text(&self, file: &Option<Arc<str>>, source: &Arc<String>) -> Result<Submission> {
        let as_json = source.trim_start().starts_with(['{', '[']).then(|| json::split(source));
        match as_json {
            Some(Ok(ranges)) => self.chunks(file, source, ranges, Syntax::Json),
            None => self.chunks(file, source, split_yaml(source), Syntax::Yaml),
            // What starts like JSON may be YAML's flow style. If it is neither, its quotes tell what was meant.
            Some(Err(error)) => {
                let as_yaml = self.chunks(file, source, split_yaml(source), Syntax::Yaml)?;
                let meant_as_json = source.trim_start_matches(['{', '[', ' ', '\t', '\r', '\n']).starts_with('"');
                match error {
                    Unreadable::Syntax(line, message) if meant_as_json && as_yaml.documents.is_empty() => {
                        Ok(Submission::of(Finding::at_line(file.as_deref(), line, message)))
                    }
                    _ => Ok(as_yaml),
                }
            }
        }
    }

    fn chunks(
        &self,
        file: &Option<Arc<str>>,
        source: &Arc<String>,
        ranges: Vec<Range<usize>>,
        syntax: Syntax,
    ) -> Result<Submission> {
        let mut lines = 0;
        let chunk = |range: Range<usize>| {
            let chunk = Chunk { file: file.clone(), source: source.clone(), range, lines_before: lines };
            lines += count_lines(chunk.text());
            Arc::new(chunk)
        };
        self.count(ranges.len().saturating_sub(self.limits.objects * 10))?;
        let chunks: Vec<_> = ranges.into_iter().map(chunk).collect();
        chunks
            .into_par_iter()
            .map(|chunk| self.chunk(&chunk, syntax))
            .try_reduce(Submission::default, |a, b| Ok(a.absorb(b)))
    }

    fn chunk(&self, chunk: &Arc<Chunk>, syntax: Syntax) -> Result<Submission> {
        let parsed = match syntax {
            Syntax::Json => json::parse(chunk.text()).map(|value| vec![value]),
            Syntax::Yaml => yaml::parse(chunk.text(), &self.aliases),
        };
        let mut submission = Submission::default();
        match parsed {
            Ok(values) => {
                let origin = Origin { chunk: chunk.clone(), path: Path::default() };
                values.into_iter().try_for_each(|value| self.unwrap(value, origin.clone(), &mut submission))?;
            }
            Err(Unreadable::Limit(error)) => return Err(error),
            Err(Unreadable::Syntax(line, message)) => {
                let (line, message) =
                    template_action(chunk.text(), line).map_or((line, message), |line| (line, TEMPLATE.to_owned()));
                submission.findings.push(Finding::at_line(chunk.file.as_deref(), chunk.lines_before + line, message));
            }
        }
        Ok(submission)
    }

    /// Takes the objects out of arrays and `List` kinds.
    fn unwrap(&self, mut value: Value, mut origin: Origin, into: &mut Submission) -> Result<()> {
        if let Some(items) = take_list_items(&mut value) {
            origin.path.0.push(Step::field("items"));
            value = items;
        }
        match value {
            Value::Null => {}
            Value::Array(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    self.unwrap(
                        item,
                        Origin { chunk: origin.chunk.clone(), path: origin.path.join(Step::Index(index)) },
                        into,
                    )?;
                }
            }
            Value::Object(map) if map.is_empty() => {}
            value => {
                self.count(1)?;
                match Document::new(value, origin) {
                    Ok(document) => into.documents.push(document),
                    Err(finding) => into.findings.push(*finding),
                }
            }
        }
        Ok(())
    }

    fn count(&self, objects: usize) -> Result<()> {
        match self.objects.fetch_add(objects, Ordering::Relaxed) + objects > self.limits.objects {
            true => Err(Error::too_large("The submission", self.limits.objects, "objects")),
            false => Ok(()),
        }
    }
}

/// A wrapper has no name, which tells it from a kind that merely ends in `List`.
fn take_list_items(value: &mut Value) -> Option<Value> {
    let item_kind = value["kind"].as_str()?.strip_suffix("List")?.to_owned();
    if !item_kind.is_empty() && value["metadata"]["name"].as_str().is_some_and(|name| !name.is_empty()) {
        return None;
    }
    let mut items = value.get_mut("items").filter(|items| items.is_array() || items.is_null())?.take();
    for item in
        items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut).filter(|_| !item_kind.is_empty())
    {
        item.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
        item.entry("kind").or_insert_with(|| item_kind.as_str().into());
    }
    Some(items)
}

fn count_lines(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

/// Cuts before each `---` line, so that documents are parsed side by side and fail one by one.
fn split_yaml(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for (at, marker) in text.match_indices("\n---") {
        let is_marker = text[at + marker.len()..].chars().next().is_none_or(char::is_whitespace);
        // A directive belongs to the document that follows it.
        let after_directive = text[start..at].rsplit('\n').next().is_some_and(|line| line.starts_with('%'));
        if is_marker && !after_directive {
            ranges.push(start..at + 1);
            start = at + 1;
        }
    }
    ranges.push(start..text.len());
    ranges
}

const TEMPLATE: &str = "This is an unrendered Helm template: it still has `{{ … }}`. Send the output of `helm template NAME CHART --include-crds`.";

/// The line of the template action that most likely caused a syntax error at `failed`.
fn template_action(text: &str, failed: usize) -> Option<usize> {
    let acts = |(line, number): &(&str, usize)| {
        let near = (failed.saturating_sub(1)..=failed).contains(number);
        line.starts_with("{{") || near && line.contains("{{")
    };
    text.lines().zip(1..).find(acts).map(|(_, number)| number)
}
