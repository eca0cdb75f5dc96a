//! From the API server's refusals to faults in a manifest, with nothing secret in them.

use serde_json::Value;

use crate::{
    cluster::Refusal,
    manifest::Flaw,
    object::{Mask, Path, Step},
};

/// The server writes paths in several dialects, and escapes nothing. This follows one through `root`.
pub(super) fn locate(text: &str, root: &Value) -> Path {
    let (mut path, mut value, mut rest) = (Path::default(), Some(root), text);
    while !rest.is_empty() && path.0.len() < 100 {
        let step = if let Some(inner) = rest.strip_prefix('[') {
            let (selector, tail) = inner.split_once(']').unwrap_or((inner, ""));
            rest = tail;
            let item = format!("[{selector}]").parse::<Path>().ok().filter(|_| !value.is_some_and(Value::is_object));
            item.and_then(|item| item.0.into_iter().next()).unwrap_or_else(|| Step::field(selector))
        } else {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            let is_next = |key: &&String| {
                rest.strip_prefix(key.as_str()).is_some_and(|tail| tail.is_empty() || tail.starts_with(['.', '[']))
            };
            let key =
                value.and_then(Value::as_object).and_then(|map| map.keys().filter(is_next).map(String::len).max());
            let (name, tail) = rest.split_at(key.or_else(|| rest.find(['.', '['])).unwrap_or(rest.len()));
            rest = tail;
            Step::field(name)
        };
        value = value.and_then(|value| step.get(value));
        path.0.push(step);
    }
    path
}

/// The places that a refusal names, each with what it says about it.
fn complaints(refusal: &Refusal) -> Vec<(&str, &str)> {
    let causes = refusal.details.causes.iter().filter(|cause| !cause.field.is_empty() && cause.field != "<nil>");
    let mut complaints: Vec<_> = causes.map(|cause| (cause.field.as_str(), cause.message.as_str())).collect();
    if complaints.is_empty() && refusal.mentions("typed patch object") {
        let list = refusal.message.split_once("): ").map_or("", |(_, list)| list);
        complaints.extend(
            list.lines().map(str::trim).filter(|line| line.starts_with('.')).filter_map(|line| line.split_once(": ")),
        );
    }
    complaints
}

pub(super) fn paths(refusal: &Refusal, sent: &Value) -> Vec<Path> {
    complaints(refusal).into_iter().map(|(field, _)| locate(field, sent)).collect()
}

pub(super) fn flaws(refusal: &Refusal, sent: &Value, mask: &Mask<'_>, live: Option<&Value>) -> Vec<Flaw> {
    let bodies: Vec<&Value> = [sent].into_iter().chain(live).collect();
    let flaw = |(field, message): (&str, &str)| {
        let path = locate(field, sent);
        let message = match message.split_once(", got ") {
            Some(("expected string", _)) => "The value must be text. Put quotes around it.".to_owned(),
            Some((expected, _)) if expected.starts_with("expected ") => {
                format!("The value is of the wrong type: {expected}.")
            }
            // Some messages quote only part of a value, which no scrubbing would find.
            _ if mask.touches(&path) && !path.is_label_map() => format!(
                "{} (the rest could show a sensitive value)",
                message.split([':', '[']).next().unwrap_or_default()
            ),
            _ => shorten(&mask.scrub(message, &bodies)),
        };
        Flaw::at(&mask.path(&path), message)
    };
    match complaints(refusal) {
        none if none.is_empty() => vec![Flaw::whole(shorten(&mask.scrub(&refusal.message, &bodies)))],
        complaints => complaints.into_iter().map(flaw).collect(),
    }
}

/// A refusal as one line of text.
pub fn describe(refusal: &Refusal, sent: &Value, mask: &Mask<'_>, live: Option<&Value>) -> String {
    let line =
        |flaw: Flaw| if flaw.path.0.is_empty() { flaw.message } else { format!("{}: {}", flaw.path, flaw.message) };
    flaws(refusal, sent, mask, live).into_iter().map(line).collect::<Vec<_>>().join("; ")
}

/// A message may quote a whole pod template, with its point at the end.
fn shorten(message: &str) -> String {
    const KEPT: usize = 400;
    // Some end in a diff of the server's internal types.
    let message = message.split("\n@@").next().unwrap_or(message);
    match message.len() > 3 * KEPT {
        true => format!(
            "{} … {}",
            &message[..message.floor_char_boundary(KEPT)],
            &message[message.floor_char_boundary(message.len() - KEPT)..]
        ),
        false => message.to_owned(),
    }
}
