//! The `${...}` syntax within one string, and the text form of values.

use perflane_formats::yaml::{Node, Value, python_float};

/// `${$}` stands for a dollar sign that begins no reference. DSI has no key `$`, so no working file
/// changes its meaning.
const DOLLAR: &str = "$";

/// Makes text from outside safe to put in a configuration file: it reads back as it is, unexpanded.
pub fn escape(text: &str) -> String {
    text.replace("${", "${$}{")
}

/// [`escape`]s every string in a tree.
pub fn escape_node(node: &Node) -> Node {
    let escaped = match node.value() {
        Value::Str(text) if text.contains("${") => escape(text).into(),
        Value::List(items) => Node::list(items.iter().map(escape_node)),
        Value::Map(entries) => {
            Node::map(entries.iter().map(|(key, value)| (key, escape_node(value))))
        }
        _ => return node.clone(),
    };
    escaped.placed_at(node)
}

pub(super) enum Expansion {
    /// The string is exactly one reference, to this path.
    Whole(String),
    Text(String),
}

/// Replaces references from the inside out. What `lookup` returns is never scanned again.
pub(super) fn expand<E>(
    source: &str,
    mut lookup: impl FnMut(&str) -> Result<String, E>,
) -> Result<Expansion, E> {
    let mut out = String::with_capacity(source.len());
    // For each unclosed `${`, where it is in `source` and in `out`.
    let mut open: Vec<(usize, usize)> = Vec::new();
    let mut copied = 0;
    for (at, brace) in source.match_indices(['{', '}']) {
        out.push_str(&source[copied..at]);
        copied = at + 1;
        if brace == "{" {
            if source[..at].ends_with('$') {
                open.push((at - 1, out.len() - 1));
            } else {
                open.clear();
            }
            out.push('{');
        } else if let Some((began, start)) = open.pop() {
            let path = out.split_off(start + 2);
            out.truncate(start);
            match path.as_str() {
                DOLLAR => out.push('$'),
                _ if began == 0 && copied == source.len() => return Ok(Expansion::Whole(path)),
                _ => out.push_str(&lookup(&path)?),
            }
        } else {
            out.push('}');
        }
    }
    Ok(Expansion::Text(out + &source[copied..]))
}

/// A value as Python's `str` prints it, which DSI's files rely on: `True`, `4.0`, `['--ssl']`.
pub(super) fn python_str(node: &Node) -> String {
    node.as_str()
        .map_or_else(|| python_repr(node), str::to_owned)
}

fn python_repr(node: &Node) -> String {
    match node.value() {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => python_float(*value),
        Value::Str(text) => python_quote(text),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(python_repr).collect::<Vec<_>>().join(", ")
        ),
        Value::Map(entries) => {
            let pairs = entries
                .iter()
                .map(|(key, value)| format!("{}: {}", python_quote(key), python_repr(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

fn python_quote(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };
    let mut out = String::from(quote);
    for c in text.chars() {
        match c {
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            _ if c.is_control() => out.push_str(&format!("\\x{:02x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push(quote);
    out
}
