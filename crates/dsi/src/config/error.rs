use std::fmt;
use std::path::{Path, PathBuf};

use perflane_formats::Error as FileError;
use perflane_formats::yaml::Node;
use serde::Serialize;

/// A key and where it is written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Source {
    pub path: String,
    pub file: Option<String>,
    pub line: Option<usize>,
}

impl Source {
    pub(super) fn of(path: &str, node: &Node) -> Self {
        Self {
            path: path.to_owned(),
            file: node.file().map(str::to_owned),
            line: node.line(),
        }
    }
}

/// Prints `file:line`, or the path of a value that no file holds.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}"),
            _ => f.write_str(&self.path),
        }
    }
}

/// Why a configuration cannot be loaded, read or written. All but `Write` are bad input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// Every fault that was found, one a line.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<FileError>),
    #[error("`{path}` is not set: {reason}")]
    Missing { path: String, reason: String },
    #[error("{error} (reading `{path}`)")]
    Value { path: String, error: FileError },
    /// `chain` runs from the value that was read to the one whose reference fails.
    #[error("{}", describe_chain(cause, chain))]
    Reference { cause: String, chain: Vec<Source> },
    #[error("{at}: `{}` {excess} once its references are expanded", at.path)]
    TooLarge { at: Source, excess: String },
    #[error("cannot write {}: {error}", path.display())]
    Write {
        path: PathBuf,
        error: std::io::Error,
    },
}

impl ConfigError {
    pub(crate) fn write(path: &Path, error: std::io::Error) -> Self {
        Self::Write {
            path: path.to_owned(),
            error,
        }
    }

    pub(crate) fn unless_empty(faults: Vec<FileError>) -> Result<(), Self> {
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Self::Invalid(faults))
        }
    }
}

impl From<FileError> for ConfigError {
    fn from(error: FileError) -> Self {
        Self::Invalid(vec![error])
    }
}

fn describe_chain(cause: &str, chain: &[Source]) -> String {
    let Some((last, earlier)) = chain.split_last() else {
        return cause.to_owned();
    };
    let users = earlier
        .iter()
        .rev()
        .map(|link| format!("\n  used by `{}` ({link})", link.path));
    format!(
        "{last}: `{}`: {cause}{}",
        last.path,
        users.collect::<String>()
    )
}
