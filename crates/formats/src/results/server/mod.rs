//! The formats of tools that put load on a server.

use super::Format;

pub(super) const FORMATS: &[Format] = &[];
