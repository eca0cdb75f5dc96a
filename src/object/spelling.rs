//! Durations and quantities have many spellings, and controllers write back their own.

use serde_json::Value;

/// An amount in billionths of its base unit, which is the precision of both kinds.
type Nanos = i128;

const ONE: Nanos = 1_000_000_000;

/// Whether two different values are one duration, or one quantity of which a spelling has a unit.
pub fn same_amount(a: &Value, b: &Value) -> bool {
    let (Some(a), Some(b)) = (text(a), text(b)) else { return false };
    let has_unit = |text: &str| text.ends_with(|c: char| c.is_ascii_alphabetic());
    let agree = |read: fn(&str) -> Option<Nanos>| read(&a).is_some_and(|amount| read(&b) == Some(amount));
    a != b && (has_unit(&a) || has_unit(&b)) && (agree(duration) || agree(quantity))
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if text.len() <= 64 => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

fn split_sign(text: &str) -> (Nanos, &str) {
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

fn scaled(number: &str, unit: Nanos) -> Option<Nanos> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let exact = format!("{whole}{fraction}").parse::<Nanos>().ok()?.checked_mul(unit)?;
    let divisor = Nanos::checked_pow(10, fraction.len().try_into().ok()?)?;
    (exact % divisor == 0).then_some(exact / divisor)
}

/// Go's `time.ParseDuration`.
fn duration(text: &str) -> Option<Nanos> {
    let (sign, mut rest) = split_sign(text);
    let mut total: Nanos = 0;
    while rest != "0" {
        let (number, tail) = split_number(rest);
        let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit() || c == '.').unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => ONE,
            "m" => 60 * ONE,
            "h" => 3_600 * ONE,
            _ => return None,
        };
        total = total.checked_add(scaled(number, unit)?)?;
        match tail {
            "" => break,
            "0" => return None,
            _ => rest = tail,
        }
    }
    Some(sign * total)
}

/// Kubernetes' `resource.Quantity`.
fn quantity(text: &str) -> Option<Nanos> {
    let (sign, rest) = split_sign(text);
    let (number, suffix) = split_number(rest);
    let power = |suffixes: &[&str], base: Nanos| {
        suffixes.iter().position(|known| *known == suffix).and_then(|rank| base.checked_pow(rank.try_into().ok()?))
    };
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], 1_000);
    let binary = || power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1_024).map(|factor| factor * ONE);
    Some(sign * scaled(number, decimal.or_else(binary)?)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::same_amount;

    #[test]
    fn respellings_are_the_same_amount() {
        for (a, b) in
            [("30m", "30m0s"), ("1h", "60m"), ("1.5h", "1h30m0s"), ("0.5Gi", "512Mi"), ("1000m", "1"), ("0", "0s")]
        {
            assert!(same_amount(&json!(a), &json!(b)), "{a} and {b}");
        }
        assert!(same_amount(&json!(3000), &json!("3k")));
    }

    #[test]
    fn versions_and_other_amounts_are_not() {
        for (a, b) in [("1.10", "1.1"), ("007", "7"), ("2048Mi", "2048M"), ("30m", "31m"), ("", "0s"), ("s", "m")] {
            assert!(!same_amount(&json!(a), &json!(b)), "{a} and {b}");
        }
    }
}
