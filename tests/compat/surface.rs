//! What a program can rely on, in one form for commands, routes and outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Places, such as a flag or a JSON key, by name. A place may be added, but never removed.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Surface(BTreeMap<String, Place>);

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Place {
    /// What a program may use. These may only grow.
    offers: BTreeSet<String>,
    /// What a program has to supply or cope with. These may only shrink.
    demands: BTreeSet<String>,
}

impl Place {
    pub(crate) fn offer(&mut self, what: impl Into<String>) {
        self.offers.insert(what.into());
    }

    pub(crate) fn demand(&mut self, what: impl Into<String>) {
        self.demands.insert(what.into());
    }
}

impl Surface {
    pub(crate) fn at(&mut self, name: &str) -> &mut Place {
        self.0.entry(name.to_owned()).or_default()
    }

    /// Each way in which `today` fails a program that was written against this surface.
    pub(crate) fn breaks(&self, today: &Self) -> Vec<String> {
        let mut breaks = Vec::new();
        for (name, released) in &self.0 {
            let Some(place) = today.0.get(name) else {
                breaks.push(format!("{name}: is gone"));
                continue;
            };
            let lost = released.offers.difference(&place.offers);
            breaks.extend(lost.map(|what| format!("{name}: lost `{what}`")));
            let added = place.demands.difference(&released.demands);
            breaks.extend(added.map(|what| format!("{name}: gained `{what}`")));
        }
        breaks
    }

    /// Reads what `Display` writes.
    pub(crate) fn parse(text: &str) -> Self {
        let mut surface = Self::default();
        for line in text.lines() {
            let mut parts = line.split(" | ");
            let place = surface.at(parts.next().unwrap());
            for part in parts {
                match part.strip_prefix('!') {
                    Some(what) => place.demand(what),
                    None => place.offer(part),
                }
            }
        }
        surface
    }
}

/// One line for each place: `name | offer | !demand`.
impl fmt::Display for Surface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, place) in &self.0 {
            write!(f, "{name}")?;
            for what in &place.offers {
                write!(f, " | {what}")?;
            }
            for what in &place.demands {
                write!(f, " | !{what}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
