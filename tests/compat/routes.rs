//! Routes and their JSON, as the dispatcher's OpenAPI document describes them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::release::Release;
use crate::rig::{ONE_LANE, Rig};
use crate::surface::Surface;

/// A request may accept more types and require fewer keys than it did. A response is the reverse.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Request,
    Response,
}

struct Reader<'a> {
    document: &'a Value,
    surface: Surface,
    /// The named schemas that are being read, so that one which holds itself ends.
    within: Vec<&'a str>,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["oneOf"]).chain(items(&schema["anyOf"]))
}

impl<'a> Reader<'a> {
    fn resolve(&self, reference: &str) -> &'a Value {
        let found = self.document.pointer(reference.trim_start_matches('#'));
        found.unwrap_or_else(|| panic!("the document has no {reference}"))
    }

    /// The keys that every object of this schema has.
    fn required(&self, schema: &'a Value) -> BTreeSet<&'a str> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.required(self.resolve(reference));
        }
        let objects = alternatives(schema).filter(|choice| choice["type"] != "null");
        let each = objects.map(|choice| self.required(choice));
        let mut keys = each.reduce(|a, b| &a & &b).unwrap_or_default();
        keys.extend(items(&schema["required"]).filter_map(Value::as_str));
        keys.extend(items(&schema["allOf"]).flat_map(|part| self.required(part)));
        keys
    }

    fn value(&mut self, name: &str, schema: &'a Value, direction: Direction) {
        for key in self.required(schema) {
            match direction {
                Direction::Request => self.surface.at(name).demand(format!("requires {key}")),
                Direction::Response => self.surface.at(&format!("{name}.{key}")).offer("always"),
            }
        }
        self.schema(name, schema, direction);
    }

    fn schema(&mut self, name: &str, schema: &'a Value, direction: Direction) {
        let place = self.surface.at(name);
        if let Some(reference) = schema["$ref"].as_str() {
            if !self.within.contains(&reference) {
                self.within.push(reference);
                self.schema(name, self.resolve(reference), direction);
                self.within.pop();
            }
            return;
        }
        let parts: Vec<_> = alternatives(schema)
            .chain(items(&schema["allOf"]))
            .collect();
        let types = items(&schema["type"]).chain([&schema["type"]]);
        let mut types: Vec<_> = types.filter_map(Value::as_str).collect();
        if types.is_empty() && parts.is_empty() {
            types.push("any type");
        }
        for kind in types {
            match direction {
                Direction::Request => place.offer(kind),
                Direction::Response => place.demand(kind),
            }
        }
        for value in items(&schema["enum"]) {
            place.offer(value.to_string());
        }
        for part in parts {
            self.schema(name, part, direction);
        }
        for (key, property) in members(&schema["properties"]) {
            self.value(&format!("{name}.{key}"), property, direction);
        }
        for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
            if schema[keyword].is_object() {
                self.value(&format!("{name}{step}"), &schema[keyword], direction);
            }
        }
        for (index, item) in items(&schema["prefixItems"]).enumerate() {
            self.value(&format!("{name}[{index}]"), item, direction);
        }
    }

    fn body(&mut self, name: &str, body: &'a Value, direction: Direction) {
        for (media_type, content) in members(&body["content"]) {
            let format = media_type.trim_start_matches("application/");
            self.value(&format!("{name} {format} $"), &content["schema"], direction);
        }
    }

    fn operation(&mut self, route: &str, operation: &'a Value) {
        let place = self.surface.at(route);
        let security = operation.get("security");
        let mut ways = items(security.unwrap_or(&self.document["security"])).peekable();
        if ways.peek().is_some() && ways.all(|way| *way != json!({})) {
            place.demand("requires a token");
        }
        if operation["requestBody"]["required"] == true {
            place.demand("requires a body");
        }
        for parameter in items(&operation["parameters"]) {
            let [kind, name] = ["in", "name"].map(|key| parameter[key].as_str().unwrap());
            if parameter["required"] == true {
                let place = self.surface.at(route);
                place.demand(format!("requires {kind} {name}"));
            }
            let name = format!("{route} {kind} {name}");
            self.value(&name, &parameter["schema"], Direction::Request);
        }
        let request = &operation["requestBody"];
        self.body(&format!("{route} body"), request, Direction::Request);
        for (status, response) in members(&operation["responses"]) {
            self.surface.at(route).offer(status);
            self.body(&format!("{route} {status}"), response, Direction::Response);
        }
    }
}

/// Schemas are followed to their keys, so their names are no part of the surface.
fn describe(document: &Value) -> Surface {
    let mut reader = Reader {
        document,
        surface: Surface::default(),
        within: Vec::new(),
    };
    for (path, methods) in members(&document["paths"]) {
        for (method, operation) in members(methods) {
            reader.operation(&format!("{} {path}", method.to_uppercase()), operation);
        }
    }
    reader.surface
}

#[tokio::test]
async fn released_routes_and_their_json_remain() {
    let rig = Rig::new();
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let response = reqwest::get(format!("{}/api/v1/openapi.json", dispatcher.url()));
    let today = describe(&response.await.unwrap().json().await.unwrap());
    for release in Release::all() {
        release.assert_kept("routes.txt", &today);
    }
}

const DOCUMENT: &str = r##"{
  "paths": {"/jobs": {"post": {
    "parameters": [{"in": "query", "name": "limit", "required": false, "schema": {"type": "integer"}}],
    "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/schemas/New"}}}},
    "responses": {"404": {}, "201": {"content": {"application/json": {"schema":
      {"type": "array", "items": {"allOf": [{"$ref": "#/schemas/Job"}]}}}}}}}}},
  "schemas": {
    "New": {"type": "object", "required": ["cmd"], "properties": {
      "cmd": {"type": "string"}, "lane": {"type": ["string", "null"]}}},
    "Job": {"type": "object", "required": ["id"], "properties": {
      "id": {"type": "number"}, "parent": {"$ref": "#/schemas/Job"},
      "state": {"type": "string", "enum": ["queued", "done"]}}}}}"##;

fn breaks_after(from: &str, to: &str) -> Vec<String> {
    assert!(DOCUMENT.contains(from));
    let [released, today] = [DOCUMENT, &DOCUMENT.replace(from, to)]
        .map(|text| describe(&serde_json::from_str(text).unwrap()));
    released.breaks(&today)
}

#[test]
fn planted_breaks_of_a_route_are_found() {
    let guarded = r#""security": [{"bearer": []}], "parameters""#;
    for (from, to, found) in [
        ("/jobs", "/tasks", "POST /jobs: is gone"),
        ("post", "put", "POST /jobs: is gone"),
        ("404", "410", "POST /jobs: lost `404`"),
        ("limit", "most", "query limit: is gone"),
        ("false", "true", "gained `requires query limit`"),
        (r#""parameters""#, guarded, "gained `requires a token`"),
        (r#"["cmd"]"#, r#"["cmd", "lane"]"#, "gained `requires lane`"),
        (r#", "null""#, "", "$.lane: lost `null`"),
        ("state", "status", "201 json $[].state: is gone"),
        (r#""number""#, r#""string""#, "$[].id: gained `string`"),
        (r#""number""#, r#"["number", "null"]"#, "gained `null`"),
        (r#"["id"]"#, "[]", "$[].id: lost `always`"),
        ("done", "ended", r#"$[].state: lost `"done"`"#),
    ] {
        let breaks = breaks_after(from, to);
        let expected = breaks.iter().any(|text| text.ends_with(found));
        assert!(expected, "`{from}` to `{to}` gave {breaks:?}");
    }
}

#[test]
fn additions_to_a_route_pass() {
    for (from, to) in [
        (r#""paths": {"#, r#""paths": {"/lanes": {"get": {}}, "#),
        (r#""404": {}"#, r#""404": {}, "409": {}"#),
        (r#""properties": {"#, r#""properties": {"tag": {}, "#),
        (r#"["cmd"]"#, "[]"),
        (r#"["id"]"#, r#"["id", "state"]"#),
        (r#""done""#, r#""done", "lost""#),
        ("Job", "JobView"),
    ] {
        assert_eq!(breaks_after(from, to), [""; 0], "`{from}` to `{to}`");
    }
}
