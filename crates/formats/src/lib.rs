//! The file formats that perflane reads and writes.
