//! What a worker has, and what a job requires of one.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

const LONGEST: usize = 100;

/// Keys with one value each.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Labels(BTreeMap<String, String>);

/// A key or a value that a label cannot have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{key}={value}` cannot be a label: its key and its value must each be 1 to {LONGEST} \
     letters, digits, `-`, `_`, `.` or `:`"
)]
pub struct BadLabel {
    key: String,
    value: String,
}

impl Labels {
    pub const NONE: Self = Self(BTreeMap::new());

    /// Sets a label that a person wrote. The common names of an `arch` mean the same.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), BadLabel> {
        let is_plain = |text: &str| {
            let allowed = |c: char| c.is_alphanumeric() || "-_.:".contains(c);
            (1..=LONGEST).contains(&text.len()) && text.chars().all(allowed)
        };
        if !(is_plain(key) && is_plain(value)) {
            let (key, value) = (key.to_owned(), value.to_owned());
            return Err(BadLabel { key, value });
        }
        let value = match (key, value) {
            ("arch", "amd64" | "x64") => "x86_64",
            ("arch", "arm64") => "aarch64",
            _ => value,
        };
        self.insert(key, value);
        Ok(())
    }

    /// Sets a label unchecked. With a key that [`Labels::set`] refuses, no person's label can
    /// collide with it, and it cannot be stored.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    /// Where both have a key, the value of `other` is used.
    #[must_use]
    pub fn with(mut self, other: &Self) -> Self {
        self.0.extend(other.0.clone());
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a worker with these labels can take a job that requires `required`.
    pub fn covers(&self, required: &Self) -> bool {
        required
            .iter()
            .all(|(key, value)| self.get(key) == Some(value))
    }

    /// Those of `required` that these do not have.
    pub fn lacks(&self, required: &Self) -> Self {
        let mut lacking = required.clone();
        lacking
            .0
            .retain(|key, value| self.0.get(key) != Some(value));
        lacking
    }
}

impl TryFrom<BTreeMap<String, String>> for Labels {
    type Error = BadLabel;

    fn try_from(written: BTreeMap<String, String>) -> Result<Self, BadLabel> {
        let mut labels = Self::default();
        for (key, value) in &written {
            labels.set(key, value)?;
        }
        Ok(labels)
    }
}

/// As in `arch=aarch64,gpu=a100`.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<_> = self.iter().map(|(k, v)| format!("{k}={v}")).collect();
        f.write_str(&labels.join(","))
    }
}
