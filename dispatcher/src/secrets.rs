//! The secrets that a dispatcher is given.

use std::path::Path;

use perflane_formats::Error;
use perflane_formats::yaml::{self, Node, RepeatedKeys};

/// A webhook without its secret refuses every delivery.
#[derive(Clone, Default)]
pub struct WebhookSecrets {
    pub evergreen: Option<String>,
    pub jenkins: Option<String>,
}

/// Reads YAML, and on a fault gives the line but none of its text.
pub(crate) fn read_secret_file(path: &Path) -> Result<Node, Error> {
    yaml::read(path, RepeatedKeys::Refuse).map_err(|error| match error.line() {
        Some(line) => Error::at(path.display(), line, "this is not valid YAML"),
        None => error,
    })
}
