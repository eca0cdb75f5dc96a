//! Plain YAML scalars as Kubernetes reads them, which is neither YAML 1.2 nor all of YAML 1.1.

use serde_json::{Number, Value};

/// The value of a scalar without quotes or a tag, if it is not a string.
pub fn resolve(text: &str) -> Result<Option<Value>, &'static str> {
    Ok(Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => {
            return Err("Kubernetes has no infinite or undefined numbers; put quotes around it if it is text");
        }
        _ if text.starts_with('.') => return Ok(float(text)),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            return Ok(integer(&digits).or_else(|| float(&digits)));
        }
        _ => return Ok(None),
    }))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let signed = if text.starts_with('-') { -i128::from(size) } else { i128::from(size) };
    i64::try_from(signed).ok().map(Value::from).or_else(|| number(signed as f64))
}

fn float(text: &str) -> Option<Value> {
    let numeric = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    text.parse().ok().filter(|_| numeric).and_then(number)
}

/// A whole number is an integer, however it was written.
pub fn number(value: f64) -> Option<Value> {
    match value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        true => Some((value as i64).into()),
        false => Number::from_f64(value).map(Value::Number),
    }
}
