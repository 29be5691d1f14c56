//! JSON laid out as Python writes it, so that DSI's files come out byte for byte.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::yaml::{Node, Value, python_float};

/// Indent 4, ASCII only and no final newline. `colon` goes between a key and its value.
pub(crate) fn write<T: Serialize>(value: &T, colon: &str) -> String {
    let mut out = String::new();
    // The types of this crate have only text keys and a fixed depth, so they always convert.
    write_node(
        &mut out,
        &Node::from_serialize(value).unwrap_or_default(),
        colon,
        0,
    );
    out
}

fn write_node(out: &mut String, node: &Node, colon: &str, level: usize) {
    let (brackets, children): (_, Vec<_>) = match node.value() {
        Value::Null => return out.push_str("null"),
        Value::Bool(value) => return out.push_str(&value.to_string()),
        Value::Int(value) => return out.push_str(&value.to_string()),
        Value::Float(value) => return out.push_str(&python_float(*value)),
        Value::Str(text) => return write_string(out, text),
        Value::List(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Map(entries) => (
            ['{', '}'],
            entries
                .iter()
                .map(|(key, value)| (Some(key), value))
                .collect(),
        ),
    };
    out.push(brackets[0]);
    for (index, (key, child)) in children.iter().enumerate() {
        out.push_str(if index == 0 { "\n" } else { ",\n" });
        out.push_str(&"    ".repeat(level + 1));
        if let Some(key) = key {
            write_string(out, key);
            out.push_str(colon);
        }
        write_node(out, child, colon, level + 1);
    }
    if !children.is_empty() {
        out.push('\n');
        out.push_str(&"    ".repeat(level));
    }
    out.push(brackets[1]);
}

fn write_string(out: &mut String, text: &str) {
    for unit in serde_json::Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(ascii @ ..0x7f) => out.push(ascii.into()),
            _ => out.push_str(&format!("\\u{unit:04x}")),
        }
    }
}

/// Parses `source`, with an error that names `file` and the line.
pub(crate) fn parse<T: DeserializeOwned>(source: &str, file: &str) -> Result<T, Error> {
    serde_json::from_str(source).map_err(|error| {
        let message = error.to_string();
        let cause = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause);
        Error::at(
            file,
            error.line().max(1),
            format!("not the expected JSON: {cause}"),
        )
    })
}
