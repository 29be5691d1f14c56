//! The checker finds planted faults, and no others.

use crate::graph::Graph;
use crate::sources::Source;

const ROOT: &str = "mod a; mod b; mod c; pub use b::Exported; pub struct Defined;";

fn graph(files: &[(&str, &str)]) -> Graph {
    let source = |(path, text): &(&str, &str)| Source {
        path: path.to_string(),
        text: text.to_string(),
    };
    let files = files.iter().chain(&[("lib.rs", ROOT)]);
    Graph::new(&Vec::from_iter(files.map(source)))
}

#[test]
fn a_circle_is_found_however_its_last_import_is_written() {
    for (file, text) in [
        ("b.rs", "use crate::a::X;"),
        ("b.rs", "use crate::{c::Y, a::{self as z}};"),
        ("b.rs", "pub use super::a::*;"),
        ("b/mod.rs", "fn f() { super::a::g(); }"),
        ("b/inner.rs", "type T = Vec<super::super::a::X>;"),
        ("b.rs", "impl crate::a::X {}"),
        ("b.rs", "fn f() { assert!((1, crate::a::g::<u8>()).1); }"),
        ("b.rs", "fn f() { crate::a::m!(); }"),
        ("b.rs", "macro_rules! m { () => { $crate::a::g() } }"),
        ("b.rs", "m! { use crate::{c, a::X}; }"),
        ("b.rs", "#[cfg(test)] mod tests { use super::super::a; }"),
        ("b.rs", r#"struct S(#[serde(with = "crate::a")] u8);"#),
    ] {
        let found = graph(&[("a.rs", "use crate::b;"), (file, text)]).imports_in_circles();
        let back = format!("{file}:1 names crate::a");
        assert_eq!(found, ["a.rs:1 names crate::b", &back], "{text}");
    }
}

#[test]
fn a_circle_may_pass_through_several_modules() {
    let files = [
        ("a.rs", "use crate::b;"),
        ("b.rs", "\nuse crate::c;"),
        ("c.rs", "use crate::a;"),
    ];
    let found = graph(&files).imports_in_circles();
    assert_eq!((found.len(), &*found[1]), (3, "b.rs:2 names crate::c"));
    assert!(graph(&files[..2]).imports_in_circles().is_empty());
}

#[test]
fn what_only_looks_like_an_import_is_none() {
    for (file, text) in [
        ("b.rs", "/// See [`crate::a`].\npub(super) fn f() {}"),
        ("b.rs", r#"fn f() { println!("crate::a"); other::a::g(); }"#),
        ("b.rs", "m! { pub(crate) struct S; }"),
        ("b.rs", "mod tests { use super::*; use super::a; }"),
        ("b/inner.rs", "use super::a; use crate::b::X;"),
    ] {
        let graph = graph(&[("a.rs", "use crate::b;"), (file, text)]);
        let found = [graph.imports_in_circles(), graph.imports_through_root()].concat();
        assert!(found.is_empty(), "{text}: {found:?}");
    }
}

#[test]
fn an_import_through_the_root_is_found() {
    for (text, name) in [
        ("use crate::Exported;", "Exported"),
        ("fn f(_: super::Defined) {}", "Defined"),
        ("use crate::*;", "*"),
        ("use crate as root;", "*"),
    ] {
        let found = graph(&[("a.rs", text)]).imports_through_root();
        assert_eq!(found, [format!("a.rs:1 names crate::{name}")]);
    }
}

#[test]
fn only_a_lower_layer_may_be_imported() {
    let graph = graph(&[("b.rs", "use crate::a;")]);
    assert!(graph.breaches_of(&[&["a"], &["b", "c"]]).is_empty());
    let import = ["b.rs:1 names crate::a"];
    assert_eq!(graph.breaches_of(&[&["a", "b"], &["c"]]), import);
    assert_eq!(graph.breaches_of(&[&["b"], &["a", "c"]]), import);
    assert_eq!(
        graph.breaches_of(&[&["a"], &["b", "d"]]),
        ["`c` is in no layer", "there is no module `d`"]
    );
}
