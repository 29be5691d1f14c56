//! What a webhook or a checkout supplies, encoded so that it cannot inject commands or paths.
//!
//! `${runtime...}` is pasted as text into shell commands, paths and URLs, where no one way of
//! quoting is right. So `runtime` gets text that needs none, and the environment gets the original.

use std::collections::BTreeMap;
use std::fmt::Write;

use perflane_formats::yaml::Node;

/// For all parameters together: each task stores them, and each command inherits them.
const MOST_PARAMETER_BYTES: usize = 32 << 10;
const MOST_ARTIFACTS: usize = 200;
const ARCHIVE_ENDINGS: [&str; 5] = [".tgz", ".tar.gz", ".tar.xz", ".tar.zst", ".tar"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Supplied {
    /// Ids and the like, by their keys in `runtime`.
    pub(crate) facts: Vec<(&'static str, Option<String>)>,
    pub(crate) parameters: BTreeMap<String, String>,
    /// URLs by path.
    pub(crate) artifacts: BTreeMap<String, String>,
    /// The page of the Jenkins build that sent the webhook.
    pub(crate) build_url: Option<String>,
}

impl Supplied {
    /// Names from outside stay below `parameters` and `artifacts`, so they set nothing that a
    /// stage reads unless the build file refers to them.
    pub(super) fn runtime(&self) -> Node {
        let mut runtime = Node::empty_map();
        for (key, value) in &self.facts {
            if let Some(value) = value {
                runtime.insert(*key, sanitize(value));
            }
        }
        for (name, value) in self.kept_parameters() {
            let number = value
                .parse::<u32>()
                .ok()
                .filter(|n| n.to_string() == *value);
            let value = number.map_or_else(|| sanitize_url(value).into(), Node::from);
            runtime.set(&format!("parameters.{}", key(name)), value);
        }
        for (path, url) in self.artifacts.iter().take(MOST_ARTIFACTS) {
            runtime.set(&format!("artifacts.{}", key(path)), sanitize_url(url));
        }
        for (key, url) in self.urls() {
            runtime.insert(key, sanitize_url(url));
        }
        runtime
    }

    pub(super) fn environment(&self) -> BTreeMap<String, String> {
        let parameter = |(name, value)| (format!("parameter_{}", key(name)), value);
        let parameters = self.kept_parameters().map(parameter);
        let all = parameters.chain(self.urls().map(|(key, url)| (key.to_owned(), url)));
        let variable = |(name, value): (String, &String)| {
            let name = name.to_uppercase().replace('-', "_");
            (format!("PERFLANE_{name}"), value.replace('\0', ""))
        };
        all.map(variable).collect()
    }

    /// The shortest first, so that one long text does not use up the limit for all the others.
    fn kept_parameters(&self) -> impl Iterator<Item = (&str, &String)> {
        let size = |(name, value): &(&str, &String)| name.len() + value.len();
        let named = self.parameters.iter().map(|(n, value)| (n.as_str(), value));
        let (mut all, mut total): (Vec<_>, _) = (named.collect(), 0);
        all.sort_by_key(size);
        all.into_iter().take_while(move |parameter| {
            total += size(parameter);
            total <= MOST_PARAMETER_BYTES
        })
    }

    /// An archive's name often holds a version, so the first is also available under a fixed key.
    fn urls(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let is_archive = |path: &str| ARCHIVE_ENDINGS.iter().any(|end| path.ends_with(end));
        let archive = self.artifacts.iter().find(|(path, _)| is_archive(path));
        let first = archive.or(self.artifacts.first_key_value());
        let artifact = first.map(|(_, url)| ("artifact_url", url));
        let build = self.build_url.as_ref().map(|url| ("build_url", url));
        artifact.into_iter().chain(build)
    }
}

/// A dot would end the key in a reference.
fn key(name: &str) -> String {
    match name.is_empty() {
        true => "_".to_owned(),
        false => name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
    }
}

/// Percent-encodes `text` into one word that has no shell syntax, does not start like an option,
/// and cannot leave its directory in a path or a URL.
pub(super) fn sanitize(text: &str) -> String {
    encode(text, b"")
}

/// The same, except that a web address stays one.
fn sanitize_url(text: &str) -> String {
    match text.starts_with("https://") || text.starts_with("http://") {
        true => encode(text, b":?=%"),
        false => sanitize(text),
    }
}

fn encode(text: &str, also_kept: &[u8]) -> String {
    let mut word = String::with_capacity(text.len());
    for byte in text.bytes() {
        let punctuation: &[u8] = if word.is_empty() { b"._" } else { b"._-+,/" };
        if byte.is_ascii_alphanumeric() || punctuation.contains(&byte) || also_kept.contains(&byte)
        {
            word.push(byte.into());
        } else {
            let _ = write!(word, "%{byte:02X}");
        }
    }
    // Encoding does not help here: in a URL, `%2e%2e` leads upwards too.
    let level = |step| match str::to_lowercase(step).replace("%2e", ".").as_str() {
        "." => "_",
        ".." => "__",
        _ => step,
    };
    word.split('/').map(level).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::sanitize_url;

    #[test]
    fn ordinary_text_is_kept_and_all_else_is_encoded() {
        for kept in ["release/7.0-rc1+x", "https://ci:8443/a%20b/c.tgz?v=1"] {
            assert_eq!(sanitize_url(kept), kept);
        }
        for (text, word) in [
            ("a;touch x", "a%3Btouch%20x"),
            ("$(id)`id`'\"\n", "%24%28id%29%60id%60%27%22%0A"),
            ("${runtime_secret.key}", "%24%7Bruntime_secret.key%7D"),
            ("-rf", "%2Drf"),
            ("/etc/passwd", "%2Fetc/passwd"),
            ("~/x", "%7E/x"),
            ("../a/%2e%2e", "__/a/%252e%252e"),
            ("file:///x", "file%3A///x"),
            ("http://h/.%2E/x?a&id", "http://h/__/x?a%26id"),
        ] {
            assert_eq!(sanitize_url(text), word);
        }
    }
}
