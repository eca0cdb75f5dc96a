//! Streams of JSON values.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    limits::{Unreadable, check_depth, check_values},
    scalar,
};

/// Where each value of the stream is.
pub fn split(text: &str) -> Result<Vec<Range<usize>>, Unreadable> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut ranges, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        value.map_err(describe)?;
        ranges.push(start..values.byte_offset());
        start = values.byte_offset();
    }
    Ok(ranges)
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
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
                    bytes.next();
                }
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
