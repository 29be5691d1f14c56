//! The table of result formats, for plain tasks, DSI tests and imports alike.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Parser, dsi, micro, server, shell};
use crate::error::did_you_mean;
use crate::metric::Share;

/// Every format, in the order in which messages list them.
pub fn formats() -> impl Iterator<Item = Format> {
    [
        shell::FORMATS,
        micro::FORMATS,
        server::FORMATS,
        dsi::FORMATS,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// One row of the table.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "String")]
pub struct Format {
    pub(super) name: &'static str,
    pub(super) parser: fn() -> Box<dyn Parser>,
    /// Text that every JSON document of this format holds. Without it JSON is not looked for.
    pub(super) json_marker: Option<&'static str>,
    /// A byte that every line of this format holds. Lines without it may be kept from the parser.
    pub(super) line_marker: Option<u8>,
    /// The share of operations that may fail, unless the user gives another.
    pub(super) max_failed: Share,
}

impl Format {
    /// `>>> name : value threads`, which a plain task prints unless it declares another format.
    pub const SHELL: Self = shell::FORMATS[0];

    pub(super) const fn new<P: Parser + Default + 'static>(name: &'static str) -> Self {
        Self {
            name,
            parser: || Box::new(P::default()),
            json_marker: None,
            line_marker: None,
            max_failed: Share::from_percent(1),
        }
    }

    pub(super) const fn with_json(mut self, marker: &'static str) -> Self {
        self.json_marker = Some(marker);
        self
    }

    pub(super) const fn with_line_marker(mut self, marker: u8) -> Self {
        self.line_marker = Some(marker);
        self
    }

    pub fn name(self) -> &'static str {
        self.name
    }
}

/// A name that is not in the table.
#[derive(Debug, thiserror::Error)]
#[error("unknown format `{0}`{hint} (the formats are {all})",
    hint = did_you_mean(.0, formats().map(Format::name)),
    all = formats().map(Format::name).collect::<Vec<_>>().join(", "))]
pub struct UnknownFormat(String);

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        formats()
            .find(|format| format.name == name)
            .ok_or_else(|| UnknownFormat(name.to_owned()))
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        name.parse().map_err(de::Error::custom)
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        format.name.to_owned()
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Format {}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
