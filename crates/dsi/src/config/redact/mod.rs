//! Keeps secrets out of logs, reports and archives.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use perflane_formats::yaml::Node;
use regex::bytes::{Regex, RegexBuilder};

use crate::config::{Config, all_modules};

/// A plain word, so that YAML, JSON and URIs stay valid with it.
pub const MASK: &str = "REDACTED";

/// A shorter value occurs by chance in ordinary output, where masking it would also reveal it.
const SHORTEST: usize = 4;
/// A longer secret is masked piece by piece.
const LONGEST: usize = 1024;
/// How much of an unfinished line is held back: more than any match is long.
const HELD: usize = 16 * LONGEST;
/// The most lines that a private key has. It limits how much is masked after a header with no
/// footer.
const KEY_LINES: usize = 200;

/// Secrets in this process's environment, which a test could print.
const SECRET_VARIABLES: [&str; 5] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "PERFLANE_TOKEN",
    "PERFLANE_EVERGREEN_SECRET",
    "PERFLANE_JENKINS_TOKEN",
];

/// Masks given secrets, passwords in URIs and private keys. Clones are cheap.
#[derive(Clone)]
pub struct Redactor(Arc<Patterns>);

struct Patterns {
    /// There are several, because the size of one regular expression is limited.
    secrets: Vec<Regex>,
    /// A password in a URI, or the header of a private key.
    outside_key: Regex,
    /// The same, or a line of the key or its footer.
    inside_key: Regex,
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Default for Redactor {
    fn default() -> Self {
        Self::new([""; 0])
    }
}

impl Redactor {
    pub fn new<S: AsRef<str>>(secrets: impl IntoIterator<Item = S>) -> Self {
        // A password that holds `{` is a reference in a configuration file, which must keep
        // working.
        const URI: &str =
            r#"://[^\s:/"']*:(?<mask>[^\s/"'{]+)@|(?<begin>-----BEGIN[\x20A-Z]*PRIVATE\x20KEY)"#;
        const KEY: &str = r"(?<end>-----END)|(?<line>[A-Za-z0-9+/]{16,}=*|[A-Za-z0-9+/]+=+|[A-Za-z0-9+/]{4,}(?mR:$))";
        let spellings: BTreeSet<_> = secrets
            .into_iter()
            .flat_map(|secret| spellings(secret.as_ref()))
            .collect();
        let mut literals: Vec<_> = spellings
            .iter()
            .map(|text| {
                text.bytes()
                    .map(|byte| format!(r"\x{byte:02x}"))
                    .collect::<String>()
            })
            .collect();
        literals.sort_by_key(|literal| std::cmp::Reverse(literal.len()));
        Self(Arc::new(Patterns {
            secrets: literals
                .chunks(64)
                .map(|chunk| compile(&chunk.join("|")))
                .collect(),
            outside_key: compile(URI),
            inside_key: compile(&format!("{URI}|{KEY}")),
        }))
    }

    /// Knows every value of `runtime_secret`, and of any key that ends in `password` or
    /// `passphrase`.
    pub fn for_config(config: &Config) -> Self {
        let mut secrets = Vec::from_iter(
            SECRET_VARIABLES
                .iter()
                .filter_map(|name| std::env::var(name).ok()),
        );
        for module in all_modules() {
            if let Ok(Some(tree)) = config.find_partial(module) {
                gather(&tree, module == "runtime_secret", &mut secrets);
            }
        }
        Self::new(secrets)
    }

    pub fn text(&self, text: &str) -> String {
        let mut stream = self.stream();
        let mut clean = stream.push(text.as_bytes());
        clean.extend(stream.finish());
        String::from_utf8_lossy(&clean).into_owned()
    }

    /// For output that arrives in pieces.
    pub fn stream(&self) -> Stream {
        Stream {
            redactor: self.clone(),
            pending: Vec::new(),
            key_lines: 0,
        }
    }

    /// Copies all of `reader` to `writer`, redacted, in bounded memory.
    pub fn copy(&self, mut reader: impl Read, mut writer: impl Write) -> io::Result<()> {
        let (mut stream, mut buffer) = (self.stream(), vec![0; 64 << 10]);
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return writer.write_all(&stream.finish()),
                Ok(count) => writer.write_all(&stream.push(&buffer[..count]))?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Redacts a text file in place. A binary one, such as FTDC or a core file, is left whole.
    pub fn file(&self, path: &Path) -> io::Result<()> {
        let (mut file, mut head) = (File::open(path)?, Vec::new());
        (&mut file).take(8 << 10).read_to_end(&mut head)?;
        // A stray zero byte in a log does not make it binary.
        if head.iter().filter(|byte| **byte < b'\x07').count() * 100 > head.len().max(200) {
            return Ok(());
        }
        file.rewind()?;
        let mut clean = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        clean
            .as_file()
            .set_permissions(file.metadata()?.permissions())?;
        self.copy(file, &mut clean)?;
        clean.persist(path).map(drop).map_err(|error| error.error)
    }
}

fn compile(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(pattern)
        .unicode(false)
        .size_limit(usize::MAX)
        .build();
    regex.expect("the pattern is a constant or escaped bytes")
}

fn gather(node: &Node, is_secret: bool, secrets: &mut Vec<String>) {
    if is_secret && node.as_bool().is_none() && !node.is_null() {
        // The shipped default is public, and masking it would also mask the key of that name in
        // YAML files.
        secrets.extend(node.text().filter(|text| text != "password"));
    }
    for (key, value) in node.entries() {
        let key = key.to_lowercase();
        let unresolved = value.as_str().is_some_and(|text| text.starts_with("${"));
        let is_password = (key.ends_with("password") || key.ends_with("passphrase")) && !unresolved;
        gather(value, is_secret || is_password, secrets);
    }
    node.items()
        .iter()
        .for_each(|item| gather(item, is_secret, secrets));
}

/// Each line of a secret as it is, and as URIs, JSON and shells would quote it.
fn spellings(secret: &str) -> Vec<String> {
    let mut all = Vec::new();
    for mut line in secret
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.starts_with("-----"))
    {
        while line.len() >= SHORTEST {
            let piece;
            (piece, line) = line.split_at(line.floor_char_boundary(LONGEST));
            let form: String = url::form_urlencoded::byte_serialize(piece.as_bytes()).collect();
            let json = serde_json::Value::from(piece).to_string();
            all.extend([
                form.replace('+', "%20")
                    .replace('*', "%2A")
                    .replace("%7E", "~"),
                form,
                json[1..json.len() - 1].to_owned(),
            ]);
            all.extend([r"'\''", r"\'", "''"].map(|quote| piece.replace('\'', quote)));
            all.push(piece.to_owned());
        }
    }
    all
}

/// Redacts one stream. However its bytes are cut into pieces, the result is the same.
pub struct Stream {
    redactor: Redactor,
    /// The unfinished line, in which a secret may have begun.
    pending: Vec<u8>,
    /// How many more lines of the open private key to mask.
    key_lines: usize,
}

impl Stream {
    /// Takes more bytes and returns those that are now safe: every finished line.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let line_end = bytes
            .iter()
            .rposition(|byte| matches!(byte, b'\n' | b'\r'))
            .map(|at| self.pending.len() + at + 1);
        self.pending.extend_from_slice(bytes);
        match line_end {
            _ if self.pending.len() - line_end.unwrap_or(0) > 4 * HELD => {
                self.release(self.pending.len() - HELD)
            }
            Some(end) => self.release(end),
            None => Vec::new(),
        }
    }

    /// The rest, once the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.pending.len())
    }

    /// Returns the pending bytes before `cut`, and those of any match that begins there.
    fn release(&mut self, cut: usize) -> Vec<u8> {
        let (mut masks, mut end) = self.find_patterns(cut);
        for secrets in &self.redactor.0.secrets {
            let mut from = 0;
            // Secrets may overlap, so the search goes on from within each match.
            while let Some(found) = secrets.find_at(&self.pending, from) {
                from = found.start() + 1;
                masks.push(found.range());
            }
        }
        masks.sort_by_key(|mask| mask.start);
        let (mut clean, mut copied) = (Vec::with_capacity(end), 0);
        for mask in masks {
            if mask.start >= end {
                break;
            }
            if mask.start >= copied {
                clean.extend_from_slice(&self.pending[copied..mask.start]);
                clean.extend_from_slice(MASK.as_bytes());
            }
            copied = copied.max(mask.end);
            end = end.max(mask.end);
        }
        clean.extend_from_slice(&self.pending[copied..end]);
        self.pending.drain(..end);
        clean
    }

    /// The passwords and lines of keys whose match begins before `cut`, and how far the matches
    /// reach.
    fn find_patterns(&mut self, cut: usize) -> (Vec<std::ops::Range<usize>>, usize) {
        let (mut masks, mut from) = (Vec::new(), 0);
        loop {
            let pattern = if self.key_lines > 0 {
                &self.redactor.0.inside_key
            } else {
                &self.redactor.0.outside_key
            };
            let Some(found) = pattern
                .captures_at(&self.pending, from)
                .filter(|found| found.get_match().start() < cut)
            else {
                return (masks, cut.max(from));
            };
            from = found.get_match().end();
            masks.extend(
                found
                    .name("mask")
                    .or(found.name("line"))
                    .map(|mask| mask.range()),
            );
            if found.name("begin").is_some() {
                self.key_lines = KEY_LINES;
            } else if found.name("end").is_some() {
                self.key_lines = 0;
            } else {
                self.key_lines = self.key_lines.saturating_sub(1);
            }
        }
    }
}
