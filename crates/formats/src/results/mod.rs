//! Turns what a benchmark printed or wrote into metrics.
//!
//! A [`Reader`] feeds output to the parser of one [`Format`], which collects [`Findings`].
//! [`Findings::judge`] applies the user's rules and gives the [`Results`].

mod dsi;
mod findings;
mod json_blocks;
mod judge;
mod lines;
mod micro;
mod perf_entries;
#[cfg(test)]
mod properties;
mod reader;
mod server;
mod shell;
mod table;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use self::findings::Findings;
pub use self::judge::{Expectations, Results};
pub use self::lines::excerpt;
pub use self::perf_entries::EntryMetric;
pub use self::reader::Reader;
pub use self::table::{Format, UnknownFormat, formats};

/// Reads one output or file of a format. Colour codes are gone, and line endings too.
trait Parser: Send + Sync {
    /// Takes every line, those of JSON documents included.
    fn line(&mut self, _line: &str, _found: &mut Findings) {}

    /// Takes each valid JSON document that holds the format's `json_marker`.
    fn json(&mut self, _text: &str, _found: &mut Findings) {}

    fn finish(&mut self, _found: &mut Findings) {}
}
