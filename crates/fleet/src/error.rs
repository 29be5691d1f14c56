//! Why the fleet's records could not be read or changed.

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "the stored data has format {found} and this perflane reads format {known}; \
         nothing was changed. Install a newer perflane"
    )]
    UnknownFormat { found: String, known: &'static str },
    #[error(
        "a restore of this store has not finished; wait for it, or run `perflane restore` again"
    )]
    Restoring,
    #[error("the stored record {key} cannot be read: {source}")]
    Unreadable {
        key: String,
        source: serde_json::Error,
    },
    #[error("the stored record {key} is missing")]
    Missing { key: String },
    #[error("this dispatcher no longer leads")]
    Deposed,
    #[error("changes were dropped before they could be read")]
    Outrun,
}
