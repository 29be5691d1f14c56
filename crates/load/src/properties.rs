//! Java property files and `-p` settings, each value with the place that it came from.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::InputError;

const CORE: &str = "recordcount=1000\noperationcount=1000\nrequestdistribution=zipfian\n";
const BUILT_IN: [(&str, &str); 3] = [
    ("a", "readproportion=0.5\nupdateproportion=0.5"),
    ("b", "readproportion=0.95\nupdateproportion=0.05"),
    ("c", "readproportion=1\nupdateproportion=0"),
];

/// YCSB's settings. A later value of a key replaces an earlier one.
#[derive(Debug, Default)]
pub struct Properties {
    entries: BTreeMap<String, Entry>,
    asked: Vec<&'static str>,
}

#[derive(Debug)]
struct Entry {
    value: String,
    origin: String,
}

impl Properties {
    /// Sets one property. `origin` is how an error names its source.
    pub fn set(&mut self, key: &str, value: &str, origin: &str) {
        let entry = Entry {
            value: value.trim().to_owned(),
            origin: origin.to_owned(),
        };
        self.entries.insert(key.trim().to_owned(), entry);
    }

    /// Reads a property file or, if there is none, the built-in workload of that name.
    pub fn read(&mut self, path: &Path) -> Result<(), InputError> {
        let text = match built_in(path) {
            Some(mix) if !path.is_file() => format!("{CORE}{mix}"),
            _ => perflane_formats::text::read(path)
                .map_err(|error| InputError::File(error.to_string()))?,
        };
        self.parse(&text, &path.display().to_string());
        Ok(())
    }

    pub(crate) fn parse(&mut self, text: &str, file: &str) {
        let text = text.replace("\r\n", "\n");
        let mut lines = text.split(['\n', '\r']).map(str::trim_start).zip(1..);
        while let Some((first, number)) = lines.next() {
            if first.is_empty() || first.starts_with(['#', '!']) {
                continue;
            }
            let mut line = first.to_owned();
            while line.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 {
                line.pop();
                line.extend(lines.next().map(|(more, _)| more));
            }
            let (key, value) = split_entry(&line);
            self.set(key, &unescape(value), &format!("{file}:{number}"));
        }
    }

    /// The value of `key`, read by `parse`, whose `None` means that it is not what was `expected`.
    pub(crate) fn take<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, InputError> {
        self.asked.push(key);
        let Some(Entry { value, origin }) = self.entries.remove(key) else {
            return Ok(None);
        };
        parse(&value).map(Some).ok_or_else(|| InputError::Property {
            origin,
            problem: format!("{key} must be {expected}, not {value:?}"),
        })
    }

    /// The keys that nobody took. One file often serves several of YCSB's databases, so a foreign
    /// key is no error, but a near miss would silently measure the wrong thing.
    pub(crate) fn into_unused(self) -> Result<Vec<String>, InputError> {
        for (key, entry) in &self.entries {
            let distance = |known: &&&str| {
                strsim::damerau_levenshtein(&known.to_lowercase(), &key.to_lowercase())
            };
            let nearest = self.asked.iter().min_by_key(distance);
            if let Some(known) = nearest.filter(|known| distance(known) <= 2) {
                return Err(InputError::Property {
                    origin: entry.origin.clone(),
                    problem: format!("unknown property {key}; did you mean {known}?"),
                });
            }
        }
        Ok(self.entries.into_keys().collect())
    }
}

fn built_in(path: &Path) -> Option<&'static str> {
    let name = path.to_str()?.to_lowercase();
    let name = name.strip_prefix("workloads/").unwrap_or(&name);
    let name = name.strip_prefix("workload").unwrap_or(name);
    let found = BUILT_IN.iter().find(|(known, _)| *known == name);
    found.map(|(_, mix)| *mix)
}

/// A key ends at `=`, `:` or a space.
fn split_entry(line: &str) -> (&str, &str) {
    let end = line.find(|c: char| c == '=' || c == ':' || c.is_whitespace());
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

/// Java writes `:` and `=` with a backslash before them.
fn unescape(value: &str) -> String {
    let mut chars = value.chars();
    std::iter::from_fn(|| match chars.next()? {
        '\\' => chars.next(),
        plain => Some(plain),
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_java_entry_is_read() {
        let mut properties = Properties::default();
        let text =
            "# note\r\n! note\r\n\r\n a = 1 \r\nb:2\rc 3\nurl=mongodb\\://h/\\\n  db?w\\=1\na=4";
        properties.parse(text, "f");
        let entries = properties.entries.iter();
        let read: Vec<_> = entries
            .map(|(key, entry)| format!("{} {key}={}", entry.origin, entry.value))
            .collect();
        let url = "f:7 url=mongodb://h/db?w=1";
        assert_eq!(read, ["f:9 a=4", "f:5 b=2", "f:6 c=3", url]);
    }

    #[test]
    fn built_in_workloads_answer_to_ycsbs_paths_only() {
        for name in ["a", "B", "workloadc", "workloads/workloada"] {
            assert!(built_in(Path::new(name)).is_some(), "{name}");
        }
        for name in ["z", "my/tuned/workloada", ""] {
            assert!(built_in(Path::new(name)).is_none(), "{name}");
        }
    }
}
