use std::io;

use indexmap::IndexMap;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::writer::ElementWriter;

use super::{Case, Status};

type Xml = Writer<Vec<u8>>;
type Tried<'a> = (&'a Case, &'a [Case]);

/// A report called `name`, with one flat level of suites: cases are grouped by their `suite`.
///
/// Every case gets a `classname` and a `time` with a decimal point, which some readers insist on.
pub fn write(name: &str, cases: &[Case]) -> String {
    write_flaky(name, cases.iter().map(|case| (case, &[][..])))
}

/// Like [`write()`]. Each case comes with the failures that it passed after, which are written as
/// Surefire's `flakyFailure`.
pub fn write_flaky<'a>(name: &str, cases: impl Iterator<Item = Tried<'a>>) -> String {
    let cases: &Vec<_> = &cases.collect();
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    report(&mut xml, name, cases).expect("writing to memory does not fail");
    String::from_utf8(xml.into_inner()).expect("only text was written") + "\n"
}

fn report(xml: &mut Xml, name: &str, cases: &[Tried<'_>]) -> io::Result<()> {
    let mut suites: IndexMap<&str, Vec<Tried<'_>>> = IndexMap::new();
    for tried in cases {
        suites
            .entry(or(&tried.0.suite, name))
            .or_default()
            .push(*tried);
    }
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    summary(xml, "testsuites", name, cases).write_inner_content(|xml| {
        for (suite, cases) in suites {
            summary(xml, "testsuite", suite, &cases).write_inner_content(|xml| {
                cases
                    .iter()
                    .try_for_each(|tried| test_case(xml, suite, *tried))
            })?;
        }
        Ok(())
    })?;
    Ok(())
}

fn or<'a>(text: &'a str, if_empty: &'a str) -> &'a str {
    if text.is_empty() { if_empty } else { text }
}

fn time(case: &Case) -> f64 {
    case.seconds.and_then(super::plausible).unwrap_or_default()
}

fn summary<'a>(
    xml: &'a mut Xml,
    tag: &'a str,
    name: &str,
    cases: &[Tried<'_>],
) -> ElementWriter<'a, Vec<u8>> {
    let count = |status| {
        cases
            .iter()
            .filter(|(case, _)| case.status == status)
            .count()
            .to_string()
    };
    let total = cases
        .iter()
        .fold(0.0, |total, (case, _)| total + time(case));
    xml.create_element(tag).with_attributes([
        ("name", &*allowed(name)),
        ("tests", &cases.len().to_string()),
        ("failures", &count(Status::Failed)),
        ("errors", &count(Status::Error)),
        ("skipped", &count(Status::Skipped)),
        ("time", &format!("{total:.3}")),
    ])
}

fn test_case(xml: &mut Xml, suite: &str, (case, failures): Tried<'_>) -> io::Result<()> {
    let element = xml
        .create_element("testcase")
        .with_attribute(("classname", &*allowed(or(&case.classname, suite))))
        .with_attribute(("name", &*allowed(&case.name)))
        .with_attributes(
            case.file
                .as_deref()
                .map(allowed)
                .as_deref()
                .map(|file| ("file", file)),
        )
        .with_attribute(("time", &*format!("{:.3}", time(case))));
    let outcome = match case.status {
        Status::Passed if case.output.is_empty() && failures.is_empty() => {
            return element.write_empty().map(drop);
        }
        Status::Passed => None,
        Status::Failed => Some("failure"),
        Status::Error => Some("error"),
        Status::Skipped => Some("skipped"),
    };
    element.write_inner_content(|xml| {
        if let Some(tag) = outcome {
            xml.create_element(tag)
                .with_attribute(("message", &*allowed(&case.message)))
                .write_text_content(BytesText::new(&allowed(&case.details)))?;
        }
        for failure in failures {
            xml.create_element("flakyFailure")
                .with_attribute(("message", &*allowed(&failure.message)))
                .with_attribute(("type", "failure"))
                .write_inner_content(|xml| {
                    let trace = allowed(&failure.details);
                    let element = xml.create_element("stackTrace");
                    element.write_text_content(BytesText::new(&trace)).map(drop)
                })?;
        }
        if !case.output.is_empty() {
            xml.create_element("system-out")
                .write_text_content(BytesText::new(&allowed(&case.output)))?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Spells out the characters that XML cannot hold, even escaped.
fn allowed(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' | '\n' | '\r' => out.push(c),
            ..' ' | '\u{fffe}' | '\u{ffff}' => out.extend(c.escape_unicode()),
            _ => out.push(c),
        }
    }
    out
}
