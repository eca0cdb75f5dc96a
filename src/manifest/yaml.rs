//! YAML events to JSON values, and paths back to lines.

use std::{borrow::Cow, collections::HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use serde_json::{Map, Value};

use super::{
    limits::{AliasBudget, MAX_DEPTH, Unreadable, check_depth, check_values},
    scalar,
};
use crate::object::{Path, Step};

/// The documents in `text`. No error quotes the text, which may hold secrets.
pub fn parse(text: &str, budget: &AliasBudget) -> Result<Vec<Value>, Unreadable> {
    let mut builder = Builder { events: Events::new(text), budget, anchors: HashMap::new(), size: Size::default() };
    let mut documents = Vec::new();
    loop {
        match builder.events.next()? {
            Event::StreamEnd { .. } => return Ok(documents),
            event if event.is_node() => documents.push(builder.node(event, 0)?),
            _ => {}
        }
    }
}

struct Events<'t> {
    parser: Parser<'t, StrInput<'t>>,
    line: usize,
}

impl<'t> Events<'t> {
    fn new(text: &'t str) -> Self {
        Self {
            parser: Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }),
            line: 1,
        }
    }

    fn next(&mut self) -> Result<Event<'t>, Unreadable> {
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
    budget: &'b AliasBudget,
    anchors: HashMap<usize, (Value, Size)>,
    size: Size,
}

impl<'t> Builder<'t, '_> {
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
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(self.events.error("a key must be text or a number")),
            };
            let event = self.events.next()?;
            match self.node(event, depth)? {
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

/// The line of each path, which names list items by position. A path that is not in the text gets
/// the line of its nearest ancestor. JSON is YAML enough for this.
pub fn locate(text: &str, paths: &[Path]) -> Vec<usize> {
    let prefixes = paths.iter().flat_map(|path| (0..=path.0.len()).map(|steps| (path.prefix(steps), None)));
    let mut locator = Locator { events: Events::new(text), lines: prefixes.collect() };
    while let Ok(event) = locator.events.next() {
        if event.is_node() {
            locator.mark(&Path::default());
            // Lines found before a fault are still right.
            let _ = locator.node(&event, &mut Path::default());
            break;
        }
    }
    let line = |path: &Path| (0..=path.0.len()).rev().find_map(|steps| *locator.lines.get(&path.prefix(steps))?);
    paths.iter().map(|path| line(path).unwrap_or(1)).collect()
}

struct Locator<'t> {
    events: Events<'t>,
    lines: HashMap<Path, Option<usize>>,
}

impl Locator<'_> {
    fn mark(&mut self, path: &Path) {
        if let Some(line) = self.lines.get_mut(path) {
            *line = Some(self.events.line);
        }
    }

    fn node(&mut self, start: &Event<'_>, path: &mut Path) -> Result<(), Unreadable> {
        let is_map = matches!(start, Event::MappingStart { .. });
        if !is_map && !matches!(start, Event::SequenceStart { .. }) || path.0.len() > MAX_DEPTH {
            return Ok(());
        }
        for index in 0.. {
            let event = self.events.next()?;
            if !event.is_node() {
                break;
            }
            let step = if is_map { Step::field(event.scalar().map_or("", |(key, _)| key)) } else { Step::Index(index) };
            path.within(step, |path| {
                self.mark(path);
                let value = if is_map { self.events.next()? } else { event };
                self.node(&value, path)
            })?;
        }
        Ok(())
    }
}
