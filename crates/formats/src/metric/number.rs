//! Numbers as programs print them in any locale.

/// A finite number with a decimal point or comma, and with or without grouped thousands.
///
/// `1,520` gives nothing, because it is 1520 in one locale and 1.52 in another.
pub fn parse(text: &str) -> Option<f64> {
    let text = text.trim();
    let value = text.parse().ok().or_else(|| {
        let with_point = ungroup(text, ',', '.');
        let with_comma = ungroup(text, '.', ',');
        with_point.xor(with_comma)
    });
    value.filter(|value: &f64| value.is_finite())
}

/// A finite number from a program that always prints a decimal point and may group with commas.
pub fn parse_grouped(text: &str) -> Option<f64> {
    ungroup(text.trim(), ',', '.').filter(|value| value.is_finite())
}

/// Splits `12.5ms` or `12.5 ms` into the number's text and the rest, which may be empty.
pub fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let bytes = text.as_bytes();
    let in_number = |at: usize| match bytes[at] {
        b'0'..=b'9' | b'.' | b',' | b'+' | b'-' => true,
        b'e' | b'E' => matches!(bytes.get(at + 1), Some(b'0'..=b'9' | b'+' | b'-')),
        _ => false,
    };
    let end = (0..bytes.len()).find(|at| !in_number(*at));
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    (number, unit.trim_start())
}

fn ungroup(text: &str, group: char, decimal: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    if let Some((first, rest)) = whole.split_once(group) {
        let first = first.trim_start_matches(['+', '-']);
        let grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest
                .split(group)
                .all(|digits| digits.len() == 3 && digits.bytes().all(|b| b.is_ascii_digit()));
        if !grouped {
            return None;
        }
    }
    let whole = whole.replace(group, "");
    match fraction {
        "" if !text.ends_with(decimal) => whole.parse().ok(),
        "" => None,
        _ => format!("{whole}.{fraction}").parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_when_only_one_reading_is_possible() {
        for (text, value) in [
            ("1.520", 1.52),
            ("-2e3", -2000.0),
            ("1520,75", 1520.75),
            ("0,125", 0.125),
            ("1,520.75", 1520.75),
            ("1.520,75", 1520.75),
            ("1,234,567", 1_234_567.0),
        ] {
            assert_eq!(parse(text), Some(value), "{text}");
        }
        for text in ["1,520", "1,2,3", "12,", "nan", "inf", "1e999", "", "1.2.3"] {
            assert_eq!(parse(text), None, "{text}");
        }
        assert_eq!(parse_grouped("1,520"), Some(1520.0));
        assert_eq!(parse_grouped("1,52"), None);
    }

    #[test]
    fn an_exponent_is_not_a_unit() {
        assert_eq!(split_unit("1e3ms"), ("1e3", "ms"));
        assert_eq!(split_unit("12 elem/s"), ("12", "elem/s"));
        assert_eq!(split_unit("12elem/s"), ("12", "elem/s"));
        assert_eq!(split_unit("1.5µs"), ("1.5", "µs"));
    }
}
