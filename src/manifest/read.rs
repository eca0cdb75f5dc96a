//! A request body to documents, as kubectl would read it.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use rayon::prelude::*;
use serde_json::Value;

use super::{
    Document, Finding, Flaw, Limits, archive,
    finding::{Chunk, Origin},
    json::{self, Outline},
    limits::{AliasBudget, Unreadable},
    yaml,
};
use crate::{
    model::{Error, Result},
    object::{Path, Step, is_blank},
};

const SHORT_TEXT_BYTES: usize = 16 << 10;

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
    if body.len() > limits.bytes {
        return Err(Error::too_large("The submission", limits.bytes, "bytes"));
    }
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

/// The documents of a YAML file that holds settings and not objects. The error quotes none of it.
pub fn plain_values(text: &str) -> Result<Vec<Value>, String> {
    let budget = AliasBudget::default();
    let value = |outline: Result<Outline<'_>, Unreadable>| match outline {
        Ok(Outline { head, items }) if items.is_empty() && (head.is_object() || head.is_null()) => Ok(head),
        Ok(_) => Err("it holds a list, where a mapping belongs.".to_owned()),
        Err(Unreadable::Syntax(line, message)) => Err(format!("line {line}: {message}")),
        Err(Unreadable::Limit(error)) => Err(error.to_string()),
    };
    yaml::documents(text, Limits::default(), &budget).map(value).filter(|value| value != &Ok(Value::Null)).collect()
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
        if let Some(at) = malformed.then(|| text.find('\u{fffd}')).flatten().or_else(|| text.find('\0')) {
            let message = "This is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8.";
            return Ok(Submission::of(Finding::at_line(file.as_deref(), count_lines(&text[..at]) + 1, message)));
        }
        // Files that were joined with `cat` bring their byte order marks along.
        let source = Arc::new(text.replace("\n\u{feff}", "\n"));
        let submission = self.text(&file, &source)?;
        if !submission.documents.is_empty() {
            return Ok(submission);
        }
        // In any case, or a slip in two keys would make a manifest vanish from its stack.
        let lowered = source.to_ascii_lowercase();
        let mentions = |word: &str| lowered.contains(&word.to_ascii_lowercase());
        Ok(match file {
            Some(file) if !(mentions("apiVersion") || mentions("kind") && mentions("metadata")) => {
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
        let enough = self.limits.parts().saturating_add(1);
        let as_yaml = || self.chunks(file, source, split_yaml(source).take(enough).collect(), Syntax::Yaml);
        let as_json = source.trim_start().starts_with(['{', '[']).then(|| json::split(source).take(enough).collect());
        match as_json {
            Some(Ok(ranges)) => self.chunks(file, source, ranges, Syntax::Json),
            None => as_yaml(),
            // What starts like JSON may be YAML's flow style. If it is neither, its quotes tell what was meant.
            Some(Err(error)) => {
                let as_yaml = as_yaml()?;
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
            let chunk = Chunk {
                file: file.clone(),
                source: source.clone(),
                range,
                lines_before: lines,
                object_lines: Default::default(),
            };
            lines += count_lines(chunk.text());
            Arc::new(chunk)
        };
        if ranges.len() > self.limits.parts() {
            return Err(self.limits.too_many_objects());
        }
        let chunks: Vec<_> = ranges.into_iter().map(chunk).collect();
        // Waking other threads takes longer than reading a short text.
        let least = if source.len() < SHORT_TEXT_BYTES { chunks.len() } else { 1 };
        chunks
            .into_par_iter()
            .with_min_len(least)
            .map(|chunk| self.chunk(&chunk, syntax))
            .try_reduce(Submission::default, |a, b| Ok(a.absorb(b)))
    }

    fn chunk(&self, chunk: &Arc<Chunk>, syntax: Syntax) -> Result<Submission> {
        let origin = Origin { chunk: chunk.clone(), path: Path::default() };
        let add = |so_far: Submission, outline| Ok(so_far.absorb(self.outline(outline?, origin.clone())?));
        let read = match syntax {
            Syntax::Json => add(Submission::default(), json::outline(chunk.text(), self.limits)),
            Syntax::Yaml => {
                yaml::documents(chunk.text(), self.limits, &self.aliases).try_fold(Submission::default(), add)
            }
        };
        match read {
            Ok(submission) => Ok(submission),
            Err(Unreadable::Limit(error)) => Err(error),
            Err(Unreadable::Syntax(..)) if self.count().is_err() => Err(self.limits.too_many_objects()),
            Err(Unreadable::Syntax(line, message)) => {
                let (line, message) =
                    likely_cause(chunk.text(), line).map_or((line, message), |(line, cause)| (line, cause.to_owned()));
                Ok(Submission::of(Finding::at_line(chunk.file.as_deref(), chunk.lines_before + line, message)))
            }
        }
    }

    fn outline(&self, Outline { mut head, items }: Outline<'_>, origin: Origin) -> Result<Submission, Unreadable> {
        if items.is_empty() {
            return self.unwrap(head, origin);
        }
        let Some(list) = List::of(&head, &origin) else {
            // An object whose kind happens to have a field named `items`.
            Path::fields(&["items"]).set(&mut head, json::parse(&format!("[{}]", items.join(",")))?);
            return self.unwrap(head, origin);
        };
        let read = |(index, item): (usize, Cow<str>)| match json::parse(&item) {
            Ok(item) => self.unwrap(list.complete(item), list.place(index)),
            Err(Unreadable::Syntax(_, message)) => {
                self.count()?;
                Ok(Submission::of(Finding::new(Some(list.place(index)), None, Flaw::whole(message))))
            }
            Err(limit) => Err(limit),
        };
        items.into_par_iter().enumerate().map(read).try_reduce(Submission::default, |a, b| Ok(a.absorb(b)))
    }

    /// Takes the objects out of arrays and `List` kinds, however they are nested.
    fn unwrap(&self, mut value: Value, origin: Origin) -> Result<Submission, Unreadable> {
        if let Some(list) = List::of(&value, &origin) {
            let items = value.get_mut("items").map(Value::take).unwrap_or(value);
            let Value::Array(items) = items else { return Ok(Submission::default()) };
            return items.into_iter().enumerate().try_fold(Submission::default(), |so_far, (index, item)| {
                Ok(so_far.absorb(self.unwrap(list.complete(item), list.place(index))?))
            });
        }
        if is_blank(&value) {
            return Ok(Submission::default());
        }
        self.count()?;
        Ok(match Document::new(value, origin) {
            Ok(document) => Submission { documents: vec![document], ..Submission::default() },
            Err(finding) => Submission::of(*finding),
        })
    }

    fn count(&self) -> Result<(), Unreadable> {
        match self.objects.fetch_add(1, Ordering::Relaxed) < self.limits.objects {
            true => Ok(()),
            false => Err(Unreadable::Limit(self.limits.too_many_objects())),
        }
    }
}

/// An array of objects, or a `List` kind.
struct List {
    origin: Origin,
    /// The API version and the kind that the items of a `ServiceList` need not repeat.
    item_type: Option<(Value, String)>,
}

impl List {
    fn of(value: &Value, origin: &Origin) -> Option<Self> {
        if value.is_array() {
            return Some(Self { origin: origin.clone(), item_type: None });
        }
        let item_kind = value["kind"].as_str()?.strip_suffix("List")?;
        value.get("items").filter(|items| items.is_array() || items.is_null())?;
        // A wrapper has no name, which tells it from a kind that merely ends in `List`.
        let is_named = value["metadata"]["name"].as_str().is_some_and(|name| !name.is_empty());
        // Only text of a plausible size is copied into every item.
        let version = value["apiVersion"].as_str().filter(|version| version.len() + item_kind.len() <= 1024);
        let item_type = version.filter(|_| !item_kind.is_empty()).map(|version| (version.into(), item_kind.to_owned()));
        (item_kind.is_empty() || !is_named).then(|| Self { origin: origin.join(Step::field("items")), item_type })
    }

    fn place(&self, index: usize) -> Origin {
        self.origin.join(Step::Index(index))
    }

    fn complete(&self, mut item: Value) -> Value {
        if let (Some((version, kind)), Some(item)) = (&self.item_type, item.as_object_mut()) {
            item.entry("apiVersion").or_insert_with(|| version.clone());
            item.entry("kind").or_insert_with(|| kind.as_str().into());
        }
        item
    }
}

fn count_lines(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

/// Cuts before each `---` line, so that documents are parsed side by side and fail one by one.
fn split_yaml(text: &str) -> impl Iterator<Item = Range<usize>> {
    let begins_document = |(at, marker): &(usize, &str)| {
        let is_marker = text[at + marker.len()..].chars().next().is_none_or(char::is_whitespace);
        // A directive belongs to the document that follows it.
        is_marker && !text[..*at].rsplit('\n').next().is_some_and(|line| line.starts_with('%'))
    };
    let ends = text.match_indices("\n---").filter(begins_document).map(|(at, _)| at + 1).chain([text.len()]);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
}

const TEMPLATE: &str = "This is an unrendered Helm template: it still has `{{ … }}`. Send the output of `helm template NAME CHART --include-crds`.";

const FENCE: &str = "This is a Markdown code fence, which was copied with the manifest. Remove the line.";
const NO_BREAK_SPACE: &str = "This line has a no-break space, as text from a web page may. Type a plain space there.";

/// What most likely caused a syntax error at line `failed`, and where, if the parser's words would not tell.
fn likely_cause(text: &str, failed: usize) -> Option<(usize, &'static str)> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let near = (failed.saturating_sub(1)..=failed).contains(&number);
        let causes = [
            (line.starts_with("{{") || near && line.contains("{{"), TEMPLATE),
            (line.starts_with("```"), FENCE),
            (near && (line.contains(":\u{a0}") || line.starts_with('\u{a0}')), NO_BREAK_SPACE),
        ];
        causes.into_iter().find_map(|(fits, cause)| fits.then_some((number, cause)))
    })
}
