//! Lines of a diff, and the rendering of one value or one field change.

use std::{borrow::Cow, time::Duration};

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::object::{MASKED, Op, Shown, is_blank};

/// Values longer than this get lines of their own.
const INLINE_WIDTH: usize = 60;
const ARROW: &str = " -> ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Added,
    Removed,
    Changed,
    Note,
    Warning,
}

impl Tone {
    pub fn sign(self) -> Option<char> {
        match self {
            Self::Added => Some('+'),
            Self::Removed => Some('-'),
            Self::Changed => Some('~'),
            Self::Note => Some('#'),
            Self::Warning => Some('!'),
            Self::Plain | Self::Heading => None,
        }
    }

    pub fn at(self, depth: usize, text: impl AsRef<str>) -> Line {
        // Users' text must not move a terminal's cursor, start a line, or reverse what follows.
        let is_unsafe = |c: char| {
            c.is_control() && c != '\t'
                || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
        };
        let mut safe = String::with_capacity(text.as_ref().len());
        for c in text.as_ref().chars() {
            if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
        }
        Line { tone: self, depth, text: safe, values: None }
    }
}

/// One line, with no control characters in it.
#[derive(Clone, Debug)]
pub struct Line {
    pub tone: Tone,
    pub depth: usize,
    pub text: String,
    /// Where in `text` the old value begins and ends, and where the new one ends.
    values: Option<[usize; 3]>,
}

impl Line {
    pub fn blank() -> Self {
        Tone::Plain.at(0, "")
    }

    /// For a change that fits on one line: its path, old value, arrow, new value and remark.
    pub fn old_and_new(&self) -> Option<[&str; 5]> {
        let [old, arrow, end] = self.values?;
        let (text, new) = (&self.text, arrow + ARROW.len());
        Some([text.get(..old)?, text.get(old..arrow)?, text.get(arrow..new)?, text.get(new..end)?, text.get(end..)?])
    }
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let indent = 4 * self.depth;
        match self.tone.sign() {
            Some(sign) => write!(f, "{:indent$}{sign} {}", "", self.text),
            None if self.depth == 0 => f.write_str(&self.text),
            None => write!(f, "{:indent$}  {}", "", self.text),
        }
    }
}

pub fn plain(lines: &[Line]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// A value in YAML's block style, as Kubernetes would read it back.
pub fn yaml(value: &Value) -> String {
    let mut text = String::new();
    write_yaml(value, 0, &mut text);
    text
}

/// Goes on with the line that `text` ends in, and indents the lines after that.
fn write_yaml(value: &Value, indent: usize, text: &mut String) {
    let pad = |text: &mut String, indent| text.extend(std::iter::repeat_n(' ', indent));
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (name, inner)) in map.iter().enumerate() {
                pad(text, if index == 0 { 0 } else { indent });
                text.extend([&*scalar(name), ":"]);
                let indent = if inner.is_object() { indent + 2 } else { indent };
                if (inner.is_object() || inner.is_array()) && !is_blank(inner) {
                    text.push('\n');
                    pad(text, indent);
                } else {
                    text.push(' ');
                }
                write_yaml(inner, indent, text);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(text, if index == 0 { 0 } else { indent });
                text.push_str("- ");
                write_yaml(item, if item.is_string() { indent } else { indent + 2 }, text);
            }
        }
        Value::String(block) if fits_block(block) => {
            text.push_str(if block.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in block.lines() {
                pad(text, if line.is_empty() { 0 } else { indent + 2 });
                text.extend([line, "\n"]);
            }
        }
        Value::String(word) => text.extend([&*scalar(word), "\n"]),
        other => text.extend([&other.to_string(), "\n"]),
    }
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.lines().all(|line| line.is_empty() || !line.trim().is_empty())
        && text
            .chars()
            .all(|c| matches!(c, '\n' | '\t') || !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}'))
}

fn scalar(text: &str) -> Cow<'_, str> {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=".contains(c))
        && !text.ends_with(':');
    let is_keyword = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .iter()
        .any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_word && !is_keyword || text == MASKED { text.into() } else { Value::from(text).to_string().into() }
}

fn inline(value: &Value) -> Option<String> {
    let text = value.to_string();
    let is_multiline = value.as_str().is_some_and(|text| text.contains('\n'));
    (!is_multiline && (text.len() <= INLINE_WIDTH || !value.is_object() && !value.is_array())).then_some(text)
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| yaml(value), str::to_owned)
}

pub(super) fn whole(value: &Value, tone: Tone, depth: usize) -> Vec<Line> {
    as_text(value).split_terminator('\n').map(|line| tone.at(depth, line)).collect()
}

/// The lines that differ, with a few around them.
fn line_diff(before: &Value, after: &Value, depth: usize) -> Vec<Line> {
    let (before, after) = (as_text(before), as_text(after));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    let mut lines = Vec::new();
    for (index, hunk) in diff.grouped_ops(3).iter().enumerate() {
        lines.extend((index > 0).then(|| Tone::Plain.at(depth, "...")));
        for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Plain,
                ChangeTag::Delete => Tone::Removed,
                ChangeTag::Insert => Tone::Added,
            };
            let unended = change.missing_newline() && before.ends_with('\n') != after.ends_with('\n');
            lines.push(tone.at(
                depth,
                change.value().trim_end_matches('\n').to_owned() + if unended { " (no newline)" } else { "" },
            ));
        }
    }
    lines
}

/// One field change. `unknown` is present if the new value is not known, and holds the part that is.
pub fn field(change: &Shown, unknown: Option<Option<&Value>>, remark: &str, depth: usize) -> Vec<Line> {
    let tone = match change.op {
        Op::Add => Tone::Added,
        Op::Remove => Tone::Removed,
        Op::Change | Op::Reorder => Tone::Changed,
    };
    let remark = if remark.is_empty() { String::new() } else { format!("  # {remark}") };
    let head = |text: &str| {
        tone.at(depth, format!("{}:{}{text}{remark}", change.path, if text.is_empty() { "" } else { " " }))
    };
    let (before, after) = (change.before.as_ref(), change.after.as_ref());
    let (text, below) = match (before, after, unknown) {
        _ if change.sensitive => (MASKED.to_owned(), Vec::new()),
        (_, _, Some(Some(known))) => ("(partly known after apply)".to_owned(), whole(known, Tone::Added, depth + 1)),
        (_, _, Some(None)) => {
            (before.and_then(inline).map(|old| old + ARROW).unwrap_or_default() + "(known after apply)", Vec::new())
        }
        (Some(before), Some(after), _) => match (inline(before).zip(inline(after)), change.op) {
            (Some((old, new)), Op::Change) => {
                let length = |text: &str| tone.at(0, text).text.len();
                let start = length(&format!("{}: ", change.path));
                let arrow = start + length(&old);
                let values = Some([start, arrow, arrow + ARROW.len() + length(&new)]);
                return vec![Line { values, ..head(&format!("{old}{ARROW}{new}")) }];
            }
            (_, op) => {
                (if op == Op::Reorder { "(reordered)" } else { "" }.to_owned(), line_diff(before, after, depth + 1))
            }
        },
        (Some(value), None, _) | (None, Some(value), _) => {
            inline(value).map_or_else(|| (String::new(), whole(value, tone, depth + 1)), |text| (text, Vec::new()))
        }
        (None, None, None) => (String::new(), Vec::new()),
    };
    std::iter::once(head(&text)).chain(below).collect()
}
