use indexmap::IndexMap;

use super::{Case, Status};

/// A report called `name`, with one flat level of suites: cases are grouped by their `suite`.
///
/// Every case gets a `classname` and a `time` with a decimal point, which some readers insist on.
pub fn write(name: &str, cases: &[Case]) -> String {
    let mut suites: IndexMap<&str, Vec<&Case>> = IndexMap::new();
    for case in cases {
        let suite = if case.suite.is_empty() {
            name
        } else {
            &case.suite
        };
        suites.entry(suite).or_default().push(case);
    }
    let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    out += &format!("<testsuites {}>\n", summary(name, &Vec::from_iter(cases)));
    for (suite, cases) in suites {
        out += &format!("  <testsuite {}>\n", summary(suite, &cases));
        out.extend(cases.iter().map(|case| test_case(suite, case)));
        out += "  </testsuite>\n";
    }
    out + "</testsuites>\n"
}

fn time(case: &Case) -> f64 {
    case.seconds.and_then(super::plausible).unwrap_or_default()
}

fn summary(name: &str, cases: &[&Case]) -> String {
    let count = |status| cases.iter().filter(|case| case.status == status).count();
    format!(
        r#"name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3}""#,
        attribute(name),
        cases.len(),
        count(Status::Failed),
        count(Status::Error),
        count(Status::Skipped),
        cases.iter().fold(0.0, |total, case| total + time(case)),
    )
}

fn test_case(suite: &str, case: &Case) -> String {
    let class = attribute(if case.classname.is_empty() {
        suite
    } else {
        &case.classname
    });
    let file = case
        .file
        .as_deref()
        .map(|file| format!(r#" file="{}""#, attribute(file)))
        .unwrap_or_default();
    let head = format!(
        r#"    <testcase classname="{class}" name="{}"{file} time="{:.3}""#,
        attribute(&case.name),
        time(case)
    );
    let outcome = match case.status {
        Status::Passed => None,
        Status::Failed => Some("failure"),
        Status::Error => Some("error"),
        Status::Skipped => Some("skipped"),
    };
    let mut body = String::new();
    if let Some(tag) = outcome {
        body += &format!(
            "      <{tag} message=\"{}\">{}</{tag}>\n",
            attribute(&case.message),
            content(&case.details)
        );
    }
    if !case.output.is_empty() {
        body += &format!("      <system-out>{}</system-out>\n", content(&case.output));
    }
    if body.is_empty() {
        head + "/>\n"
    } else {
        format!("{head}>\n{body}    </testcase>\n")
    }
}

/// Escapes markup, and spells out the characters that XML cannot hold in any form.
fn content(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in quick_xml::escape::escape(text).chars() {
        match c {
            '\t' | '\n' => out.push(c),
            '\r' => out.push_str("&#13;"),
            ..' ' | '\u{fffe}' | '\u{ffff}' => out.extend(c.escape_unicode()),
            _ => out.push(c),
        }
    }
    out
}

/// Readers turn a literal tab or newline in an attribute into a space.
fn attribute(text: &str) -> String {
    content(text).replace('\n', "&#10;").replace('\t', "&#9;")
}
