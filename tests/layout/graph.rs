//! The faults in how the top-level modules of one crate import each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::imports::{Import, scan};
use crate::sources::Source;

pub(crate) struct Graph {
    modules: BTreeSet<String>,
    imports: Vec<Import>,
}

impl Graph {
    pub(crate) fn new(sources: &[Source]) -> Self {
        let (modules, imports) = scan(sources);
        Self { modules, imports }
    }

    /// Imports of what the root defines or re-exports, as those could hide a circle.
    pub(crate) fn imports_through_root(&self) -> Vec<String> {
        let imports = self.imports.iter();
        let through_root = imports.filter(|import| !self.modules.contains(&import.to));
        through_root.map(Import::to_string).collect()
    }

    /// For each pair of modules on a circle, the first import of one by the other.
    pub(crate) fn imports_in_circles(&self) -> Vec<String> {
        let mut pairs = BTreeMap::new();
        for import in &self.imports {
            pairs.entry((&import.from, &import.to)).or_insert(import);
        }
        pairs.retain(|(from, to), _| self.reaches(to, from));
        pairs.into_values().map(Import::to_string).collect()
    }

    fn reaches(&self, start: &str, goal: &str) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(module) = pending.pop() {
            if seen.insert(module) {
                let own = self.imports.iter().filter(|import| import.from == module);
                pending.extend(own.map(|import| import.to.as_str()));
            }
        }
        seen.contains(goal)
    }

    /// Imports that do not lead to an earlier one of `layers`, and where the table and the crate's
    /// modules differ.
    pub(crate) fn breaches_of(&self, layers: &[&[&str]]) -> Vec<String> {
        let layer = |module: &str| layers.iter().position(|layer| layer.contains(&module));
        let listed = BTreeSet::from_iter(layers.concat().into_iter().map(String::from));
        let unlisted = self.modules.difference(&listed);
        let stale = listed.difference(&self.modules);
        let upward = self.imports.iter().filter(|import| {
            let both = layer(&import.from).zip(layer(&import.to));
            both.is_some_and(|(from, to)| to >= from)
        });
        (unlisted.map(|module| format!("`{module}` is in no layer")))
            .chain(stale.map(|module| format!("there is no module `{module}`")))
            .chain(upward.map(Import::to_string))
            .collect()
    }
}
