//! Reads typed values out of a tree, with errors that point at the line.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess,
    Unexpected, Visitor,
};

use super::ser::{HANDED_OVER, WHOLE_NODE};
use super::{Node, Value};
use crate::error::{Error, did_you_mean};

impl Node {
    /// The node as a typed value.
    ///
    /// A `String` takes any scalar as it was written. A field that is null counts as absent, and
    /// null for a list or map as an empty one. `flatten` and `untagged` make serde buffer values,
    /// which loses those rules and the lines: hold a `Node` field instead and look at it
    /// afterwards.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let reader = Reader {
            node: self,
            key: None,
        };
        T::deserialize(reader).map_err(|fault| reader.locate(fault))
    }
}

/// An error on its way up to the nearest node, which gives it a place.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Loose(String),
    #[error("expected {0}")]
    Expected(String),
    #[error("{0}")]
    Located(Error),
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Loose(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Expected(in_plain_words(expected.to_string()))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::Loose(format!("unknown key `{field}`{}", choices(field, known)))
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::Loose(format!(
            "unknown value `{variant}`{}",
            choices(variant, known)
        ))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Loose(format!("the key `{field}` is missing or has no value"))
    }
}

fn choices(word: &str, known: &[&str]) -> String {
    match did_you_mean(word, known) {
        hint if hint.is_empty() && !known.is_empty() => {
            format!("; expected one of: {}", known.join(", "))
        }
        hint => hint,
    }
}

/// Serde names Rust's types, which mean nothing to the author of a file.
fn in_plain_words(expected: String) -> String {
    let words = match expected.as_str() {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more",
        "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "path string" | "variant identifier" => "text",
        "a sequence" => "a list",
        other if other.starts_with("a nonzero u") => "a whole number, 1 or more",
        other if other.starts_with("struct ") => "a map",
        _ => return expected,
    };
    words.to_owned()
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// The nearest key above the node, to name in errors.
    key: Option<&'a str>,
}

impl<'a> Reader<'a> {
    fn locate(self, fault: Fault) -> Error {
        let cause = match fault {
            Fault::Located(error) => return error,
            Fault::Loose(cause) => cause,
            Fault::Expected(what) => format!("expected {what}, found {}", self.node.describe()),
        };
        match self.key {
            Some(key) => self.node.error(format!("`{key}`: {cause}")),
            None => self.node.error(cause),
        }
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self)
            .map_err(|fault| Fault::Located(self.locate(fault)))
    }

    /// The entries of a map, less those of `fields` that are null.
    fn entries(
        self,
        fields: &'static [&'static str],
    ) -> Entries<'a, impl Iterator<Item = (&'a str, &'a Node)>> {
        let rest = self
            .node
            .entries()
            .filter(move |(key, node)| !(node.is_null() && fields.contains(key)));
        Entries {
            rest,
            current: self,
        }
    }

    /// Quoted numbers and booleans are taken at their word.
    fn unquoted<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Some(text) = self.node.as_str() else {
            return self.deserialize_any(visitor);
        };
        match (
            text.parse::<i64>(),
            text.parse::<f64>(),
            text.to_lowercase().parse::<bool>(),
        ) {
            (Ok(integer), ..) => visitor.visit_i64(integer),
            (_, Ok(number), _) if number.is_finite() => visitor.visit_f64(number),
            (.., Ok(flag)) => visitor.visit_bool(flag),
            _ => visitor.visit_str(text),
        }
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value() {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Int(value) => visitor.visit_i64(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::Str(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items {
                rest: items.iter(),
                key: self.key,
            }),
            Value::Map(_) => visitor.visit_map(self.entries(&[])),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.text() {
            Some(text) => visitor.visit_string(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.node.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.node.is_null() {
            return visitor.visit_seq(SeqDeserializer::new(std::iter::empty::<()>()));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.node.is_null() {
            return visitor.visit_map(MapDeserializer::new(std::iter::empty::<((), ())>()));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.node.value() {
            Value::Map(_) | Value::Null => visitor.visit_map(self.entries(fields)),
            _ => Err(Fault::Expected("a map".to_owned())),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match (self.node.text(), self.node.entries().count()) {
            (Some(name), _) => visitor.visit_enum(name.into_deserializer()),
            (None, 1) => visitor.visit_enum(MapAccessDeserializer::new(self.entries(&[]))),
            _ => Err(Fault::Expected(format!("one of {}", variants.join(", ")))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name == WHOLE_NODE {
            HANDED_OVER.set(Some(self.node.clone()));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    forward!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    forward!(unquoted: deserialize_bool deserialize_f32 deserialize_f64);
    forward!(unquoted: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    forward!(unquoted: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct);
}

struct Items<'a> {
    rest: std::slice::Iter<'a, Node>,
    key: Option<&'a str>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.rest
            .next()
            .map(|node| {
                Reader {
                    node,
                    key: self.key,
                }
                .read(seed)
            })
            .transpose()
    }
}

struct Entries<'a, I> {
    rest: I,
    current: Reader<'a>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a Node)>> MapAccess<'de> for Entries<'a, I> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        let Some((key, node)) = self.rest.next() else {
            return Ok(None);
        };
        self.current = Reader {
            node,
            key: Some(key),
        };
        let name = Node::from(key).placed_at(node);
        Reader {
            node: &name,
            key: None,
        }
        .read(seed)
        .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.current.read(seed)
    }
}
