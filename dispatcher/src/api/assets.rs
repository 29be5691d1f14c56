//! The files of the pages, which are part of the binary.

use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/pages");

pub(super) fn find(name: &str) -> Option<&'static [u8]> {
    Some(FILES.get_file(name)?.contents())
}
