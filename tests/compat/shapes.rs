//! The keys and types in a sample of output, without its values.

use quick_xml::events::Event;
use serde::Deserialize;
use serde_json::Value;

use crate::surface::Surface;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    /// One document, or one on each line.
    Json,
    Yaml,
    Csv,
    Xml,
    Prometheus,
    /// Written for people, so it may change.
    Text,
}

impl Format {
    pub(crate) fn describe(self, name: &str, sample: &str, surface: &mut Surface) {
        surface.at(name);
        match self {
            Self::Json => {
                for value in serde_json::Deserializer::from_str(sample).into_iter() {
                    let value = value.unwrap_or_else(|cause| panic!("{name}: {cause}\n{sample}"));
                    json(&format!("{name} $"), &value, surface);
                }
            }
            Self::Yaml => {
                use perflane_formats::yaml::{RepeatedKeys, parse};
                let node = parse(sample, name, RepeatedKeys::Refuse).unwrap();
                let value = serde_json::to_value(node).unwrap();
                json(&format!("{name} $"), &value, surface);
            }
            Self::Csv => {
                let mut reader = csv::Reader::from_reader(sample.as_bytes());
                for (index, heading) in reader.headers().unwrap().iter().enumerate() {
                    let place = surface.at(&format!("{name} {heading}"));
                    place.offer(format!("column {}", index + 1));
                }
            }
            Self::Xml => xml(name, sample, surface),
            Self::Prometheus => {
                for declared in sample.lines().filter_map(|l| l.strip_prefix("# TYPE ")) {
                    let (metric, kind) = declared.split_once(' ').unwrap();
                    surface.at(&format!("{name} {metric}")).offer(kind);
                }
            }
            Self::Text => {}
        }
    }
}

fn json(name: &str, value: &Value, surface: &mut Surface) {
    let place = surface.at(name);
    match value {
        // A key that was null in the sample may come to have a value.
        Value::Null => {}
        Value::Bool(_) => place.offer("boolean"),
        Value::Number(_) => place.offer("number"),
        Value::String(_) => place.offer("string"),
        Value::Array(items) => {
            place.offer("array");
            for item in items {
                json(&format!("{name}[]"), item, surface);
            }
        }
        Value::Object(members) => {
            place.offer("object");
            for (key, member) in members {
                json(&format!("{name}.{key}"), member, surface);
            }
        }
    }
}

fn xml(name: &str, sample: &str, surface: &mut Surface) {
    let mut reader = quick_xml::Reader::from_str(sample);
    reader.config_mut().expand_empty_elements = true;
    let mut path = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(element) => {
                path.push(element.name().as_ref().to_owned());
                let place = surface.at(&format!("{name} /{}", path.join("/")));
                for attribute in element.attributes() {
                    place.offer(attribute.unwrap().key.as_ref());
                }
            }
            Event::End(_) => drop(path.pop()),
            Event::Eof => return,
            _ => {}
        }
    }
}

const JSON: &str = r#"{"id": "a", "ended": null, "tests": [{"seconds": 1.5}]}"#;
const XML: &str = r#"<suite><case time="1"/></suite>"#;

fn breaks_after(format: Format, sample: &str, from: &str, to: &str) -> Vec<String> {
    assert!(sample.contains(from));
    let [released, today] = [sample, &sample.replace(from, to)].map(|sample| {
        let mut surface = Surface::default();
        format.describe("out", sample, &mut surface);
        surface
    });
    released.breaks(&today)
}

#[test]
fn planted_breaks_of_an_output_are_found() {
    use Format::{Csv, Json, Prometheus, Xml, Yaml};
    let metrics = "# TYPE jobs counter\njobs 1\n";
    for (format, sample, from, to, found) in [
        (Json, JSON, "seconds", "s", "$.tests[].seconds: is gone"),
        (Json, JSON, "ended", "end", "$.ended: is gone"),
        (Json, JSON, "1.5", r#""1.5""#, "seconds: lost `number`"),
        (Json, JSON, r#""a""#, "null", "$.id: lost `string`"),
        (Yaml, "out: {ip: a}", "ip", "host", "$.out.ip: is gone"),
        (Csv, "a,b\n1,2\n", ",", ",x,", "b: lost `column 2`"),
        (Xml, XML, "time", "took", "/suite/case: lost `time`"),
        (Prometheus, metrics, "counter", "gauge", "lost `counter`"),
    ] {
        let breaks = breaks_after(format, sample, from, to);
        let expected = matches!(&breaks[..], [only] if only.ends_with(found));
        assert!(expected, "`{from}` to `{to}` gave {breaks:?}");
    }
}

#[test]
fn additions_to_an_output_pass() {
    for (format, sample, from, to) in [
        (Format::Json, JSON, "1.5", r#"2, "unit": "s""#),
        (Format::Json, JSON, "null", "7"),
        (Format::Csv, "a,b\n", "b", "b,c"),
        (Format::Xml, XML, "/>", r#" file="f"><out/></case>"#),
    ] {
        assert_eq!(breaks_after(format, sample, from, to), [""; 0]);
    }
}
