//! The rules of the code's layout. `docs/testing.md` lists them.

mod checker_tests;
mod graph;
mod imports;
mod rules;
mod sources;
