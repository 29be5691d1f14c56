//! Why a request was not carried out.

use perflane_dsi::config::ConfigError;
use perflane_fleet::artifacts::ArtifactError;
use perflane_fleet::bundle::BundleError;
use perflane_fleet::lanes::UnknownLane;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] perflane_formats::Error),
    #[error(transparent)]
    Configuration(#[from] ConfigError),
    #[error(transparent)]
    Lane(#[from] UnknownLane),
    #[error("cannot ship {0}")]
    Files(#[from] BundleError),
    /// A fault in the request itself rather than in a file.
    #[error("{0}")]
    Request(String),
    #[error("there is no {kind} `{name}`")]
    NotFound { kind: &'static str, name: String },
    /// The token is known, and does not allow this.
    #[error("{0}")]
    Forbidden(String),
    /// The request makes sense, but not in the state that things are in.
    #[error("{0}")]
    Conflict(String),
    #[error("no lanes are in force yet; start a dispatcher, or use `perflane lanes apply FILE`")]
    NoLanes,
    #[error(transparent)]
    Fleet(#[from] perflane_fleet::Error),
    #[error(transparent)]
    Artifacts(#[from] ArtifactError),
}

impl Error {
    pub(crate) fn not_found(kind: &'static str, name: impl ToString) -> Self {
        let name = name.to_string();
        Self::NotFound { kind, name }
    }

    /// Whether the same request could succeed later.
    pub fn is_infrastructure(&self) -> bool {
        matches!(self, Self::NoLanes | Self::Fleet(_) | Self::Artifacts(_))
    }
}
