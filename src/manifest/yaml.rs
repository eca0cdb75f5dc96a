//! YAML events to JSON values.

use std::{borrow::Cow, collections::HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use serde_json::{Map, Value};

use super::{
    Limits,
    json::Outline,
    limits::{AliasBudget, RESERVED_KEY, RESERVED_KEY_MESSAGE, Unreadable, check_depth, check_values},
    scalar,
};

/// The documents in `text`, up to the first fault. No error quotes the text, which may hold secrets.
pub fn documents<'t>(
    text: &'t str,
    limits: Limits,
    budget: &AliasBudget,
) -> impl Iterator<Item = Result<Outline<'t>, Unreadable>> {
    let (anchors, size, items) = Default::default();
    let mut builder = Builder { events: Events::new(text), limits, budget, anchors, size, items };
    std::iter::from_fn(move || builder.document().transpose())
}

pub struct Events<'t> {
    parser: Parser<'t, StrInput<'t>>,
    /// Where the last event began.
    pub line: usize,
}

impl<'t> Events<'t> {
    pub fn new(text: &'t str) -> Self {
        Self {
            parser: Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }),
            line: 1,
        }
    }

    pub fn next(&mut self) -> Result<Event<'t>, Unreadable> {
        let (event, span) =
            self.parser.next_event().ok_or_else(|| self.error("the text ends too early"))?.map_err(describe)?;
        self.line = span.start.line();
        Ok(event)
    }

    fn error(&self, message: &str) -> Unreadable {
        Unreadable::Syntax(self.line, message.to_owned())
    }
}

fn describe(error: ScanError) -> Unreadable {
    let message = match error.kind() {
        ErrorKind::RecursionLimitExceeded => {
            return check_depth(usize::MAX).err().unwrap_or(Unreadable::Syntax(1, error.info()));
        }
        ErrorKind::UnexpectedCharacter { .. } => {
            "a value starts with a character that YAML reserves; put quotes around it".into()
        }
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            "a lone `-` inside brackets or braces needs quotes around it".into()
        }
        _ => error.info(),
    };
    Unreadable::Syntax(error.marker().line(), message)
}

/// How much has been built, counting what aliases expand to.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    /// The greatest depth reached.
    depth: usize,
}

struct Builder<'t, 'b> {
    events: Events<'t>,
    limits: Limits,
    budget: &'b AliasBudget,
    anchors: HashMap<usize, (Value, Size)>,
    size: Size,
    /// The items of the document's list so far.
    items: Vec<Cow<'t, str>>,
}

/// An anchored collection has to be built whole, for its aliases.
fn opens_list(event: &Event<'_>) -> bool {
    matches!(event, Event::SequenceStart { .. }) && event.anchor_id().is_none()
}

impl<'t> Builder<'t, '_> {
    fn document(&mut self) -> Result<Option<Outline<'t>>, Unreadable> {
        self.size = Size::default();
        let head = loop {
            match self.events.next()? {
                Event::StreamEnd { .. } => return Ok(None),
                event if opens_list(&event) => break self.list(1)?,
                event if event.is_node() => break self.node(event, 0)?,
                _ => {}
            }
        };
        Ok(Some(Outline { head, items: std::mem::take(&mut self.items) }))
    }

    /// Sets each item aside as text, with limits of its own, and leaves an empty array.
    fn list(&mut self, depth: usize) -> Result<Value, Unreadable> {
        let outside = self.size;
        loop {
            self.size = Size::default();
            match self.events.next()? {
                Event::SequenceEnd { .. } => break,
                _ if self.items.len() == self.limits.parts() => {
                    return Err(Unreadable::Limit(self.limits.too_many_objects()));
                }
                event => {
                    let item = serde_json::to_string(&self.node(event, depth)?).unwrap_or_default();
                    self.items.push(item.into());
                }
            }
        }
        self.size = outside;
        Ok(Value::Array(Vec::new()))
    }

    fn node(&mut self, event: Event<'t>, depth: usize) -> Result<Value, Unreadable> {
        let (anchor, before) = (event.anchor_id(), self.size);
        self.size.depth = depth;
        self.size.values += 1;
        check_depth(depth)?;
        check_values(self.size.values)?;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.size.bytes += value.len();
                resolve(value, style, tag.as_deref()).map_err(|message| self.events.error(message))?
            }
            Event::SequenceStart { .. } => self.sequence(depth + 1)?,
            Event::MappingStart { .. } => self.mapping(depth + 1)?,
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            _ => return Err(self.events.error("a value is missing")),
        };
        if let Some(anchor) = anchor {
            let Size { values, bytes, depth: reached } = self.size;
            let size = Size { values: values - before.values, bytes: bytes - before.bytes, depth: reached - depth };
            self.budget.spend(size.values, size.bytes)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        self.size.depth = self.size.depth.max(before.depth);
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Unreadable> {
        let (value, size) =
            self.anchors.get(&anchor).ok_or_else(|| self.events.error("an alias is inside its own anchor"))?;
        self.budget.spend(size.values, size.bytes)?;
        self.size = Size {
            values: self.size.values + size.values,
            bytes: self.size.bytes + size.bytes,
            depth: depth + size.depth,
        };
        check_depth(self.size.depth)?;
        check_values(self.size.values)?;
        Ok(value.clone())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Unreadable> {
        let mut items = Vec::new();
        loop {
            match self.events.next()? {
                Event::SequenceEnd { .. } => return Ok(Value::Array(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    /// As in kubectl, the last of two equal keys wins, and a merge counts where it stands.
    fn mapping(&mut self, depth: usize) -> Result<Value, Unreadable> {
        let mut map = Map::new();
        loop {
            let event = self.events.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Value::Object(map));
            }
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.node(event, depth)? {
                Value::String(key) if key == RESERVED_KEY => return Err(self.events.error(RESERVED_KEY_MESSAGE)),
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(self.events.error("a key must be text or a number")),
            };
            let event = self.events.next()?;
            let is_list = depth == 1 && key == "items";
            if is_list {
                self.items.clear();
            }
            let value = if is_list && opens_list(&event) { self.list(depth + 1)? } else { self.node(event, depth)? };
            match value {
                Value::Array(sources) if merges => {
                    sources.into_iter().rev().try_for_each(|source| self.merge(&mut map, source))?
                }
                source if merges => self.merge(&mut map, source)?,
                value => drop(map.insert(key, value)),
            }
        }
    }

    fn merge(&self, map: &mut Map<String, Value>, source: Value) -> Result<(), Unreadable> {
        let Value::Object(source) = source else { return Err(self.events.error("`<<` merges only maps")) };
        map.extend(source);
        Ok(())
    }
}

fn resolve(text: Cow<'_, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let Some(tag) = tag else {
        let typed = if matches!(style, ScalarStyle::Plain { .. }) { scalar::resolve(&text)? } else { None };
        return Ok(typed.unwrap_or_else(|| text.into_owned().into()));
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            Ok(String::from_utf8_lossy(&bytes.map_err(|_| "a !!binary value is not base64")?).into())
        }
        Some("int" | "float" | "bool" | "null") => {
            scalar::resolve(&text)?.ok_or("a value is not of the type that its tag names")
        }
        _ => Ok(text.into_owned().into()),
    }
}
