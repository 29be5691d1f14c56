//! The built-in library of configurations.

use std::path::Path;

use include_dir::{Dir, include_dir};
use perflane_dsi::library::Library;

use crate::failure::Failure;

static BUILT_IN: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/configurations");

/// The built-in library, under the user's `configurations` if there are any.
pub(crate) fn load(configurations: Option<&Path>) -> Result<Library, Failure> {
    let user = configurations.filter(|path| !path.as_os_str().is_empty());
    Library::new(&BUILT_IN, user).map_err(Failure::bad_input)
}
