//! Finds the paths by which one top-level module of a crate names another.

use std::collections::BTreeSet;
use std::fmt;

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::UseTree;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

use crate::sources::Source;

pub(crate) struct Import {
    pub(crate) from: String,
    /// What the path names in the crate's root: a module, another item, or `*`.
    pub(crate) to: String,
    file: String,
    line: usize,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} names crate::{}", self.file, self.line, self.to)
    }
}

/// The modules that `lib.rs` or `main.rs` declares with files of their own, and all the imports
/// that leave one of them.
pub(crate) fn scan(sources: &[Source]) -> (BTreeSet<String>, Vec<Import>) {
    let (mut modules, mut imports) = (BTreeSet::new(), Vec::new());
    for Source { path, text } in sources {
        let file = syn::parse_file(text).unwrap_or_else(|error| panic!("{path}: {error}"));
        if matches!(path.as_str(), "lib.rs" | "main.rs") {
            modules.extend(file.items.iter().filter_map(|item| match item {
                syn::Item::Mod(module) if module.content.is_none() => {
                    Some(module.ident.to_string())
                }
                _ => None,
            }));
            continue;
        }
        let module = path.trim_end_matches(".rs").trim_end_matches("/mod");
        let mut scanner = Scanner {
            file: path,
            module: module.split('/').map(String::from).collect(),
            imports: &mut imports,
        };
        scanner.visit_file(&file);
    }
    (modules, imports)
}

struct Scanner<'a> {
    file: &'a str,
    /// The path of the module that is being read.
    module: Vec<String>,
    imports: &'a mut Vec<Import>,
}

impl Scanner<'_> {
    fn record(&mut self, path: &[String], span: Span) {
        let path = path.iter().skip_while(|segment| *segment == "self");
        let supers = path.clone().take_while(|s| *s == "super").count();
        let mut rest = path.skip(supers);
        let reaches_root = supers >= self.module.len()
            || (supers == 0 && rest.next().is_some_and(|first| first == "crate"));
        let to = rest.next().map_or("*", String::as_str);
        if reaches_root && to != self.module[0] {
            self.imports.push(Import {
                from: self.module[0].clone(),
                to: to.to_owned(),
                file: self.file.to_owned(),
                line: span.start().line,
            });
        }
    }

    fn use_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: &dyn ToString| [prefix, &[last.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.use_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.record(&with(&name.ident), tree.span()),
            UseTree::Rename(rename) => self.record(&with(&rename.ident), tree.span()),
            UseTree::Glob(_) => self.record(&with(&"*"), tree.span()),
            UseTree::Group(group) => group.items.iter().for_each(|t| self.use_tree(prefix, t)),
        }
    }

    /// Reads the paths among tokens that syn leaves unparsed, such as the arguments of a macro.
    fn tokens(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let mut rest = tokens.as_slice();
        while let [first, others @ ..] = rest {
            rest = others;
            match first {
                TokenTree::Group(group) => self.tokens(group.stream()),
                TokenTree::Ident(_) => {
                    let mut path = vec![first.clone()];
                    while let [TokenTree::Punct(a), TokenTree::Punct(b), next, others @ ..] = rest
                        && (a.as_char(), b.as_char()) == (':', ':')
                        && !matches!(next, TokenTree::Punct(turbofish) if turbofish.as_char() == '<')
                    {
                        path.extend([a.clone().into(), b.clone().into(), next.clone()]);
                        rest = others;
                    }
                    // A lone word, such as that of `pub(crate)`, names nothing.
                    if path.len() > 1
                        && let Ok(tree) = syn::parse2(TokenStream::from_iter(path))
                    {
                        self.use_tree(&[], &tree);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Scanner<'_> {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.module.push(module.ident.to_string());
        visit::visit_item_mod(self, module);
        self.module.pop();
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        self.use_tree(&[], tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|s| s.ident.to_string());
        self.record(&Vec::from_iter(segments), path.span());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.tokens(call.tokens.clone());
    }

    /// Attributes such as `#[serde(with = "crate::duration")]` hold paths in strings.
    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.tokens(list.tokens.clone());
        for token in list.tokens.clone() {
            let text = syn::parse2::<syn::LitStr>(token.into());
            if let Ok(path) = text.and_then(|text| text.parse::<syn::Path>()) {
                self.visit_path(&path);
            }
        }
    }

    /// The path in `pub(super)` is no import.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
