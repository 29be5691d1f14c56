//! Writes block YAML that reads back the same under YAML 1.1 and 1.2.

use super::{Node, Value, scalar};

/// YAML allows 1024 characters before the colon; a longer key needs the `? key` form.
const LONGEST_SIMPLE_KEY: usize = 1000;

impl Node {
    /// The node as a YAML document, keys in their order.
    pub fn to_yaml(&self) -> String {
        let mut out = String::new();
        match self.value() {
            Value::Str(text) => out.push_str(&(string(text) + "\n")),
            _ => write(&mut out, self, 0),
        }
        out
    }
}

/// Writes from the cursor, which stands at column `indent` for a block, to the end of a line.
fn write(out: &mut String, node: &Node, indent: usize) {
    let text = match node.value() {
        Value::Map(entries) if entries.is_empty() => "{}".to_owned(),
        Value::List(items) if items.is_empty() => "[]".to_owned(),
        Value::Map(entries) => {
            return entries
                .iter()
                .for_each(|(key, value)| write_entry(out, key, value, indent));
        }
        Value::List(items) => {
            return items.iter().for_each(|item| {
                pad(out, indent);
                out.push_str("- ");
                write(out, item, indent + 2);
            });
        }
        Value::Str(text) if fits_a_block(text) => return write_block(out, text, indent),
        Value::Str(text) => string(text),
        Value::Null => "null".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => float(*value),
    };
    out.push_str(&text);
    out.push('\n');
}

fn pad(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn write_entry(out: &mut String, key: &str, value: &Node, indent: usize) {
    pad(out, indent);
    let key = string(key);
    if key.len() > LONGEST_SIMPLE_KEY {
        out.push_str(&format!("? {key}\n"));
        pad(out, indent);
    } else {
        out.push_str(&key);
    }
    let nested = !value.items().is_empty() || value.entries().next().is_some();
    out.push_str(if nested { ":\n" } else { ": " });
    write(out, value, indent + 2);
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// Scripts stay readable as `|` blocks, unless their edges need one of YAML's indicators.
fn fits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text
            .strip_suffix('\n')
            .unwrap_or(text)
            .ends_with(char::is_whitespace)
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

fn write_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        if !line.is_empty() {
            pad(out, indent);
        }
        out.push_str(line);
        out.push('\n');
    }
}

fn string(text: &str) -> String {
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || "/$_".contains(c))
        && text.chars().all(|c| c.is_ascii_graphic() || c == ' ')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && scalar::resolve(text).is_none();
    if plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\t' => quoted.push_str("\\t"),
            _ if needs_escape(c) => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

fn float(value: f64) -> String {
    let text = scalar::python_float(value);
    if !value.is_finite() {
        text.replace("inf", ".inf").replace("nan", ".nan")
    } else if text.contains('.') {
        text
    } else {
        // YAML 1.1 takes `1e+16` for text.
        text.replace('e', ".0e")
    }
}
