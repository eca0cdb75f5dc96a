//! Streams of JSON values.

use std::{borrow::Cow, iter, ops::Range};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    Limits,
    limits::{RESERVED_KEY, RESERVED_KEY_MESSAGE, Unreadable, check_depth, check_values},
    scalar,
};

/// A document with its list held apart, so that a `List` never stands in memory as one tree.
pub struct Outline<'t> {
    /// The document. If it is an array, or its `items` are one, that array is left empty.
    pub head: Value,
    /// What that array holds, each item as JSON.
    pub items: Vec<Cow<'t, str>>,
}

/// Where each value of the stream is.
pub fn split(text: &str) -> impl Iterator<Item = Result<Range<usize>, Unreadable>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    iter::from_fn(move || {
        let start = values.byte_offset();
        Some(values.next()?.map(|_| start..values.byte_offset()).map_err(describe))
    })
}

/// Reads one value that [`split`] found.
pub fn outline(text: &str, limits: Limits) -> Result<Outline<'_>, Unreadable> {
    let Some(list) = list_in(text) else { return Ok(Outline { head: parse(text)?, items: Vec::new() }) };
    let items: Vec<_> = items_of(list).take(limits.parts().saturating_add(1)).map(Cow::Borrowed).collect();
    if items.len() > limits.parts() {
        return Err(Unreadable::Limit(limits.too_many_objects()));
    }
    let (before, rest) = text.split_at(list.as_ptr().addr() - text.as_ptr().addr());
    // The line breaks stay, for the sake of an error after the list.
    let breaks = "\n".repeat(list.matches('\n').count());
    Ok(Outline { head: parse(&format!("{before}[{breaks}]{}", &rest[list.len()..]))?, items })
}

/// The part of `text` that is the array at its top or under `items`.
fn list_in(text: &str) -> Option<&str> {
    #[derive(Deserialize)]
    struct Wrapper<'t> {
        #[serde(borrow)]
        items: &'t RawValue,
    }
    let text = text.trim();
    let list = if text.starts_with('{') { serde_json::from_str::<Wrapper>(text).ok()?.items.get() } else { text };
    list.starts_with('[').then_some(list)
}

/// The items of a well-formed array, one at a time.
fn items_of(mut rest: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        rest = rest.trim_start().strip_prefix(['[', ','])?;
        let item;
        (item, rest) = rest.split_at_checked(split(rest).next()?.ok()?.end)?;
        Some(item)
    })
}

pub fn parse(text: &str) -> Result<Value, Unreadable> {
    measure(text)?;
    let mut value = serde_json::from_str(text).map_err(describe)?;
    respell_numbers(&mut value);
    Ok(value)
}

fn describe(error: serde_json::Error) -> Unreadable {
    let text = error.to_string();
    let message = text.split(" at line ").next().unwrap_or_default();
    Unreadable::Syntax(error.line(), format!("this is not valid JSON: {message}"))
}

/// Checks the limits before any of the tree is built.
fn measure(text: &str) -> Result<(), Unreadable> {
    let (mut values, mut depth, mut deepest) = (0, 0_usize, 0);
    let mut bytes = text.bytes().enumerate();
    let mut last_string = 0;
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => {
                last_string = at;
                while let Some((_, b'\\')) = bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\')) {
                    bytes.next();
                }
            }
            b':' if is_reserved(&text[last_string..at]) => {
                return Err(Unreadable::Syntax(text[..at].lines().count(), RESERVED_KEY_MESSAGE.to_owned()));
            }
            b'{' | b'[' => (values, depth, deepest) = (values + 1, depth + 1, deepest.max(depth + 1)),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' | b':' => values += 1,
            _ => {}
        }
    }
    check_depth(deepest)?;
    check_values(values)
}

fn is_reserved(quoted_key: &str) -> bool {
    quoted_key.len() > RESERVED_KEY.len()
        && serde_json::from_str::<String>(quoted_key).is_ok_and(|key| key == RESERVED_KEY)
}

fn respell_numbers(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(respell_numbers),
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Number(number) if !number.is_i64() => {
            if let Some(respelled) = number.as_f64().and_then(scalar::number) {
                *value = respelled;
            }
        }
        _ => {}
    }
}
