//! Durations as people write them: `90s`, `1h30m`, `1.5s`, `250ms`, or plain seconds.
//!
//! For a field, use `#[serde(with = "perflane_formats::duration")]`, or
//! `#[serde(default, with = "perflane_formats::duration::option")]`.

use std::fmt;
use std::time::Duration;

use serde::Serializer;
use serde::de::{self, Deserializer, Visitor};

/// Ten years: beyond any real use, and safe to add to any clock.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Text that is no duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("`{0}` is not a duration; write one like 90s, 1.5s, 30m or 1h30m")]
    Malformed(String),
    #[error("`{0}` is longer than the limit of ten years")]
    TooLong(String),
}

pub fn parse(text: &str) -> Result<Duration, ParseError> {
    // Lower case, because humantime takes `5M` for five months.
    let tidy = text.trim().to_lowercase();
    let duration = match tidy.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&tidy).ok(),
    };
    match duration {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(ParseError::TooLong(text.to_owned())),
        None => Err(ParseError::Malformed(text.to_owned())),
    }
}

/// The exact text that [`parse`] reads back, such as `1h30m`.
pub fn format(duration: Duration) -> String {
    // humantime would write 90 days in months, days, hours, minutes and seconds.
    let days = duration.as_secs() / 86_400;
    let rest = duration - Duration::from_secs(days * 86_400);
    let short = humantime::format_duration(rest)
        .to_string()
        .replace(' ', "");
    match days {
        0 => short,
        _ if rest.is_zero() => format!("{days}d"),
        _ => format!("{days}d{short}"),
    }
}

pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*duration))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_any(DurationVisitor)
}

struct DurationVisitor;

impl Visitor<'_> for DurationVisitor {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration such as 90s or 1h30m")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        parse(text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Duration, E> {
        self.visit_str(&seconds.to_string())
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Duration, E> {
        self.visit_str(&seconds.to_string())
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Duration, E> {
        self.visit_str(&seconds.to_string())
    }
}

/// The same for `Option<Duration>`.
pub mod option {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Written(#[serde(with = "super")] Duration);

    pub fn serialize<S: Serializer>(
        duration: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        duration.map(Written).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Written>::deserialize(deserializer)?.map(|written| written.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("1.5s", 1500),
            ("90", 90_000),
            ("0.25", 250),
            ("250ms", 250),
            ("5M", 300_000),
            (" 2 minutes ", 120_000),
            ("40d", 3_456_000_000),
        ] {
            let duration = parse(text).unwrap();
            assert_eq!(duration, Duration::from_millis(millis), "{text}");
            assert_eq!(parse(&format(duration)), Ok(duration));
        }
    }

    #[test]
    fn what_is_no_duration_is_refused() {
        for text in ["", "-1", "soon", "nan", "inf", "1e18", "5 parsecs"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
