use proptest::prelude::*;

use super::*;
use crate::config::testing::{dir_with, load, seeded};

#[test]
fn secrets_and_configured_passwords_are_masked_however_they_are_quoted() {
    let dir = dir_with(&[
        (
            "runtime_secret.yml",
            "token: s3/cr\"et\nnested: [{pin: 987654}]\nflag: true",
        ),
        (
            "service_setup.yml",
            "config_file: {net: {ssl: {PEMKeyPassword: open sesame}}}",
        ),
    ]);
    let clean = Redactor::for_config(&load(&dir))
        .text(r#"s3/cr"et s3%2Fcr%22et s3/cr\"et 987654 open sesame true password"#);
    assert_eq!(
        clean,
        "REDACTED REDACTED REDACTED REDACTED REDACTED true password"
    );
}

#[test]
fn a_password_in_a_uri_is_masked_but_a_reference_or_a_port_is_not() {
    let redactor = Redactor::default();
    assert_eq!(
        redactor.text("postgres://me:p@ss@h:1/x redis://:pw@h"),
        "postgres://me:REDACTED@h:1/x redis://:REDACTED@h"
    );
    for harmless in [
        "postgres://${a.user}:${a.pass}@h",
        "http://h:80/a@b",
        r#"["http://h:80","a@b"]"#,
    ] {
        assert_eq!(redactor.text(harmless), harmless);
    }
}

#[test]
fn a_private_key_is_masked_and_what_follows_is_not() {
    let (begin, end) = (
        concat!("-----BEGIN RSA PRIVATE", " KEY-----"),
        "-----END RSA PRIVATE KEY-----",
    );
    let text = format!(
        "{begin}\r\n{}\r\nabcd\r\n{end}\r\nsomethingLongAfterwards",
        "A1+/".repeat(16)
    );
    assert_eq!(
        Redactor::default().text(&text),
        format!("{begin}\r\nREDACTED\r\nREDACTED\r\n{end}\r\nsomethingLongAfterwards")
    );
}

#[test]
fn a_line_without_end_is_released_and_still_masked() {
    let text = "hunter2 a://u:pw@h ".repeat(20_000);
    let mut stream = Redactor::new(["hunter2"]).stream();
    let mut clean: Vec<u8> = text
        .as_bytes()
        .chunks(4099)
        .flat_map(|chunk| stream.push(chunk))
        .collect();
    assert!(clean.len() > text.len() / 2);
    clean.extend(stream.finish());
    assert!(clean == "REDACTED a://u:REDACTED@h ".repeat(20_000).as_bytes());
}

#[test]
fn text_files_are_redacted_in_place_and_binary_ones_left() {
    let dir = dir_with(&[("log", "hunter2\0\n"), ("core", "\0\0\0\0\0\0hunter2")]);
    let after = |name| {
        Redactor::new(["hunter2"])
            .file(&dir.path().join(name))
            .unwrap();
        std::fs::read_to_string(dir.path().join(name)).unwrap()
    };
    assert_eq!(
        [after("log"), after("core")],
        ["REDACTED\0\n", "\0\0\0\0\0\0hunter2"]
    );
}

#[test]
fn chunk_borders_change_nothing() {
    let redactor = Redactor::new(["hunter2", "ter2x"]);
    let texts =
        r"(hunter2|hunt|x|://u:pw@|\n|\r| |é|abcd|-----BEGIN PRIVATE\x20KEY|-----END){0,20}";
    proptest!(seeded(500), |(text in texts, size in 1..9_usize)| {
        let mut stream = redactor.stream();
        let mut clean: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
        clean.extend(stream.finish());
        let clean = String::from_utf8(clean).unwrap();
        prop_assert!(!["hunter2", "ter2x", ":pw@"].iter().any(|secret| clean.contains(secret)));
        prop_assert_eq!(clean, redactor.text(&text));
    });
}
