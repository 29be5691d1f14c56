//! What the stages often ask of a configuration.

use std::fmt::Display;

use super::{Config, ConfigError};
use crate::base::error::{Error, Result};

impl Config {
    /// The paths of the items of a list, so that each is resolved only when its turn comes.
    pub(crate) fn items(&self, path: &str) -> Result<Vec<String>> {
        Ok((0..self.len(path)?)
            .map(|index| format!("{path}.{index}"))
            .collect())
    }

    /// False unless set.
    pub(crate) fn flag(&self, path: &str) -> Result<bool> {
        Ok(self.read_opt(path)?.unwrap_or(false))
    }

    /// Refuses a key of the map at `path` that is one typing error away from a `known` one. Other
    /// unknown keys are allowed, since files keep values there for references to use.
    pub(crate) fn refuse_misspellings(&self, path: &str, known: &[&str]) -> Result<()> {
        for key in self
            .keys(path)?
            .iter()
            .filter(|key| !known.contains(&key.as_str()))
        {
            let near = |name: &&&str| name.len() > 4 && strsim::damerau_levenshtein(key, name) == 1;
            if let Some(name) = known.iter().find(near) {
                return Err(self.refuse(
                    &format!("{path}.{key}"),
                    format!("unknown key; did you mean `{name}`?"),
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn refuse(&self, path: &str, cause: impl Display) -> Error {
        self.error(path, cause).into()
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::Write { .. } => Self::infrastructure(error),
            _ => Self::input(error),
        }
    }
}
