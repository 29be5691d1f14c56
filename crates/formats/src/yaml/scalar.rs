//! What YAML 1.1 makes of an unquoted scalar.

use std::sync::LazyLock;

use regex::Regex;

use super::Value;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("^(?x:{source})$")).expect("the pattern is a constant")
}

static INT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[-+]? (0b[01_]+ | 0x[0-9a-fA-F_]+ | 0[0-7_]* | [1-9][0-9_]* (:[0-5]?[0-9])*)")
});
static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"([-+]? [0-9][0-9_]* \. [0-9_]* | \. [0-9][0-9_]*) ([eE][-+][0-9]+)?
        | [-+]? [0-9][0-9_]* (:[0-5]?[0-9])+ \. [0-9_]*",
    )
});
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}
        | [0-9]{4}-[0-9]{1,2}-[0-9]{1,2} ([Tt]|[\x20\t]+) [0-9]{1,2}:[0-9]{2}:[0-9]{2} (\.[0-9]*)?
          ([\x20\t]* (Z | [-+][0-9]{1,2}(:[0-9]{2})?))?",
    )
});

/// The value of a scalar, or nothing if it is ordinary text.
///
/// Dates, and integers beyond 64 bits, come back as text so that nothing of them is lost.
pub(super) fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Value::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => return None,
        _ if INT.is_match(text) => {
            integer(text).map_or_else(|| Value::Str(text.into()), Value::Int)
        }
        _ if FLOAT.is_match(text) => Value::Float(float(text)?),
        _ if is_date(text) => Value::Str(text.into()),
        _ => return None,
    })
}

pub(super) fn is_date(text: &str) -> bool {
    text.as_bytes().get(4) == Some(&b'-') && DATE.is_match(text)
}

fn sign_and_digits(text: &str) -> (i8, String) {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (sign, text.trim_start_matches(['+', '-']).replace('_', ""))
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = sign_and_digits(text);
    let size = match digits.as_bytes() {
        [b'0', b'b', ..] => u64::from_str_radix(&digits[2..], 2).ok(),
        [b'0', b'x', ..] => u64::from_str_radix(&digits[2..], 16).ok(),
        [b'0', ..] => u64::from_str_radix(&digits, 8).ok(),
        _ => digits.split(':').try_fold(0u64, |sum, part| {
            sum.checked_mul(60)?.checked_add(part.parse().ok()?)
        }),
    }?;
    i64::try_from(i128::from(sign) * i128::from(size)).ok()
}

fn float(text: &str) -> Option<f64> {
    let (sign, digits) = sign_and_digits(text);
    let size = digits.split(':').try_fold(0.0, |sum, part| {
        Some(sum * 60.0 + part.parse::<f64>().ok()?)
    })?;
    Some(f64::from(sign) * size)
}

/// A float as Python prints it: `4.0`, `1e+16`, `1e-05`.
pub fn python_float(value: f64) -> String {
    // Rust's debug form has the same digits and turns to an exponent at the same sizes.
    let text = format!("{value:?}").to_lowercase();
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => text,
    }
}
