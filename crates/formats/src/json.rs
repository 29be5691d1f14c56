//! JSON laid out as Python writes it, so that DSI's files come out byte for byte.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Serializer;
use serde_json::ser::{Formatter, PrettyFormatter};

use crate::error::Error;
use crate::yaml::python_float;

/// Indent 4, ASCII only and no final newline. `colon` goes between a key and its value.
pub(crate) fn write<T: Serialize>(value: &T, colon: &str) -> String {
    let layout = PrettyFormatter::with_indent(b"    ");
    let mut out = Serializer::with_formatter(Vec::new(), PythonFormatter { layout, colon });
    value
        .serialize(&mut out)
        .expect("the types of this crate have only text keys");
    String::from_utf8(out.into_inner()).expect("JSON is UTF-8")
}

struct PythonFormatter<'a> {
    layout: PrettyFormatter<'a>,
    colon: &'a str,
}

macro_rules! delegate_to_layout {
    ($($method:ident($($first:ident)?)),*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, out: &mut W $(, $first: bool)?) -> io::Result<()> {
            self.layout.$method(out $(, $first)?)
        }
    )*};
}

impl Formatter for PythonFormatter<'_> {
    delegate_to_layout! {
        begin_array(), begin_array_value(first), end_array_value(), end_array(),
        begin_object(), begin_object_key(first), end_object_value(), end_object()
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(self.colon.as_bytes())
    }

    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        out.write_all(python_float(value).as_bytes())
    }

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.encode_utf16()
            .try_for_each(|unit| match u8::try_from(unit) {
                Ok(ascii @ ..0x7f) => out.write_all(&[ascii]),
                _ => write!(out, "\\u{unit:04x}"),
            })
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

#[cfg(test)]
mod tests {
    /// What `json.dumps(value, indent=4)` gives in Python.
    const FROM_PYTHON: &str = r#"{
    "empty": [
        [],
        {}
    ],
    "numbers": [
        2e+16,
        1e-05,
        1.0,
        -3,
        18446744073709551615
    ],
    "text \u00e9": "\"\\\n\u001b\u007f\ud83d\ude00",
    "unset": null
}"#;

    #[test]
    fn the_bytes_are_those_of_python() {
        let value: serde_json::Value = serde_json::from_str(FROM_PYTHON).unwrap();
        assert_eq!(super::write(&value, ": "), FROM_PYTHON);
        assert_eq!(super::write(&value, ":"), FROM_PYTHON.replace(": ", ":"));
    }
}
