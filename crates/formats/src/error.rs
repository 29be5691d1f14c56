use std::fmt;

/// A fault in a file. It prints as `file:line: cause`, less the parts that are unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    file: Option<String>,
    line: Option<usize>,
    cause: String,
}

impl Error {
    /// A fault of a whole file.
    pub fn new(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::located(Some(&file.to_string()), None, cause)
    }

    /// A fault on one line, counted from 1.
    pub fn at(file: impl fmt::Display, line: usize, cause: impl fmt::Display) -> Self {
        Self::located(Some(&file.to_string()), Some(line), cause)
    }

    pub(crate) fn located(
        file: Option<&str>,
        line: Option<usize>,
        cause: impl fmt::Display,
    ) -> Self {
        Self {
            file: file.map(str::to_owned),
            line,
            cause: cause.to_string(),
        }
    }

    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.cause),
            (Some(file), None) => write!(f, "{file}: {}", self.cause),
            (None, _) => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// The end of a message about an unknown `word`: ``, did you mean `weight`?`` when one of `known` is
/// close to it, else nothing.
pub fn did_you_mean<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    const LONGEST_TYPO: usize = 200;
    if word.len() > LONGEST_TYPO {
        return String::new();
    }
    let word = word.to_lowercase();
    let allowed = word.len().div_ceil(3);
    known
        .into_iter()
        .map(|name| {
            (
                strsim::osa_distance(&word, &name.as_ref().to_lowercase()),
                name,
            )
        })
        .filter(|(distance, _)| *distance <= allowed && *distance < word.len())
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| format!(", did you mean `{}`?", name.as_ref()))
        .unwrap_or_default()
}
