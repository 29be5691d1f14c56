//! Finds which test of a list a runner's report is talking about.
//!
//! Runners list a test in one spelling and report it in another: pytest's `tests/a.py::B::c` is class
//! `tests.a.B`, name `c`.

use std::collections::HashMap;

use crate::junit::Case;

/// One spelling for all of a test's names: its parts joined by dots, parameters untouched.
pub fn canonical(name: &str) -> String {
    let (path, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    let path = path.strip_prefix("./").unwrap_or(path);
    let path = path
        .strip_suffix(".py")
        .unwrap_or(path)
        .replace(".py::", ".")
        .replace("::", ".");
    path.replace(['/', '\\', '#', ' '], ".") + parameters
}

/// An index over the names of a list. Lookups give positions in that list.
#[derive(Debug, Default)]
pub struct Matcher {
    exact: Index,
    canonical: Index,
    /// pytest's ids without their leading directories, which a report from another root lacks.
    shortened: Index,
}

/// A key that two names share matches neither: a guess could pass a test that never ran.
#[derive(Debug, Default)]
struct Index(HashMap<String, Option<usize>>);

impl Index {
    fn add(&mut self, key: String, position: usize) {
        self.0
            .entry(key)
            .and_modify(|shared| *shared = None)
            .or_insert(Some(position));
    }

    fn get(&self, key: &str) -> Option<usize> {
        *self.0.get(key)?
    }
}

impl Matcher {
    pub fn new<S: AsRef<str>>(names: &[S]) -> Self {
        let mut matcher = Self::default();
        for (position, name) in names.iter().map(AsRef::as_ref).enumerate() {
            matcher.exact.add(name.to_owned(), position);
            matcher.canonical.add(canonical(name), position);
            let file = name.split_once(".py::").map_or("", |(file, _)| file);
            for (slash, _) in file.rmatch_indices('/').take(MAX_PARTS) {
                matcher
                    .shortened
                    .add(canonical(&name[slash + 1..]), position);
            }
        }
        matcher
    }

    /// The test that `name` is another spelling of.
    pub fn name(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| {
            let key = canonical(name);
            self.canonical
                .get(&key)
                .or_else(|| self.shortened.get(&key))
        })
    }

    /// The test that `case` reports on: the case itself, or a file, class or parent test that holds it.
    pub fn case(&self, case: &Case) -> Option<usize> {
        self.itself(case).or_else(|| self.holder(case))
    }

    pub(crate) fn itself(&self, case: &Case) -> Option<usize> {
        let class = canonical(case.class_or_suite());
        let name = canonical(&case.name);
        // A list may leave off the front of the class, down to the bare name.
        let mut tails = class
            .match_indices('.')
            .take(MAX_PARTS)
            .map(|(dot, _)| format!("{}.{name}", &class[dot + 1..]));
        self.name(&case.full_name())
            .or_else(|| self.name(&format!("{}.{}", case.class_or_suite(), case.name)))
            .or_else(|| self.exact.get(&case.name))
            .or_else(|| tails.find_map(|tail| self.canonical.get(&tail)))
            .or_else(|| self.canonical.get(&name))
    }

    pub(crate) fn holder(&self, case: &Case) -> Option<usize> {
        let class = canonical(case.class_or_suite());
        // Go's `Parent/child`, and `test[1]` or `test(int)` for a set of parameters.
        let mut parents = case
            .name
            .rmatch_indices(['/', '[', '('])
            .take(MAX_PARTS)
            .map(|(at, _)| canonical(&case.name[..at]));
        // Java's `Outer$Nested` is a part of `Outer`.
        let mut packages = class
            .rmatch_indices(['.', '$'])
            .take(MAX_PARTS)
            .map(|(dot, _)| &class[..dot]);
        parents
            .find_map(|parent| {
                self.canonical
                    .get(&format!("{class}.{parent}"))
                    .or_else(|| self.canonical.get(&parent))
            })
            .or_else(|| self.name(case.class_or_suite()))
            .or_else(|| self.name(case.file.as_deref()?))
            .or_else(|| packages.find_map(|package| self.canonical.get(package)))
            .or_else(|| self.exact.get(&case.suite))
    }
}

/// Keeps the work for one name in proportion to its length.
const MAX_PARTS: usize = 16;
