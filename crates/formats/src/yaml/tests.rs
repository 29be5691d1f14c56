use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::json;

use super::*;

fn strict(source: &str) -> Result<Node, Error> {
    parse(source, "f.yml", RepeatedKeys::Refuse)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Lane {
    name: String,
    weight: u32,
    tests: Vec<String>,
    env: BTreeMap<String, String>,
    #[serde(with = "crate::duration::option")]
    timeout: Option<Duration>,
    admission: Option<Admission>,
    rest: Node,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Admission {
    Serial,
    Overlap,
}

#[test]
fn scalars_are_those_of_yaml_1_1() {
    let node = strict(
        "[yes, Off, y, ~, 010, 0o10, 0x1F, 0b101, 1_000, 1:30, 01:30, 4.0, 1e3, 1.0e+3, 'no', 09, !!str 1, !!float 1]",
    );
    let expected = json!([
        true, false, "y", null, 8, "0o10", 31, 5, 1000, 90, "01:30", 4.0, "1e3", 1000.0, "no",
        "09", "1", 1.0
    ]);
    assert_eq!(node.unwrap().to_json(), expected);
    assert_eq!(
        strict("a:\nb:\n  -\n").unwrap().to_json(),
        json!({"a": null, "b": [null]})
    );
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
    let node = strict("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}").unwrap();
    assert_eq!(
        node.get("c").unwrap().to_json(),
        json!({"x": 0, "y": 1, "z": 2})
    );
}

#[test]
fn a_repeated_key_is_refused_or_the_last_wins() {
    let source = "a: 1\nb: 2\na: 3\n";
    assert_eq!(
        strict(source).unwrap_err().to_string(),
        "f.yml:3: the key `a` is repeated; it first appears on line 1"
    );
    assert_eq!(
        parse(source, "f", RepeatedKeys::LastWins)
            .unwrap()
            .to_json(),
        json!({"a": 3, "b": 2})
    );
}

#[test]
fn bombs_and_deep_nesting_are_refused() {
    let chain = |first: &str, width: usize, levels: usize| {
        (1..levels).fold(format!("a0: &a0 {first}\n"), |text, n| {
            text + &format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(width))
        })
    };
    for source in [
        chain("x", 9, 12),
        chain(&"x".repeat(100_000), 9, 5),
        chain("x", 1, 1000),
        "- ".repeat(100_000),
        "[".repeat(100_000),
        "{a: ".repeat(100_000),
    ] {
        assert!(
            strict(&source)
                .unwrap_err()
                .cause()
                .contains("the limit of")
        );
    }
    assert!(strict("&a [*a]").is_err());
}

#[test]
fn typed_errors_name_the_line_and_the_cause() {
    for (source, message) in [
        (
            "name: a\nwieght:\n  3",
            "f.yml:2: unknown key `wieght`, did you mean `weight`?",
        ),
        (
            "\nweight: -1",
            "f.yml:2: `weight`: expected a whole number from 0 to 4294967295, found `-1`",
        ),
        (
            "tests:\n- a\n- {b: c}",
            "f.yml:3: `tests`: expected text, found a map",
        ),
        (
            "admission: seriel",
            "f.yml:1: `admission`: unknown value `seriel`, did you mean `serial`?",
        ),
        ("[a]", "f.yml:1: expected a map, found a list"),
    ] {
        assert_eq!(
            strict(source)
                .unwrap()
                .to::<Lane>()
                .unwrap_err()
                .to_string(),
            message
        );
    }
}

#[test]
fn text_fields_take_scalars_as_written_and_null_is_absent() {
    let source = "name: 0123456\nweight:\ntests: [no, 1.10, 1e10, null]\nenv: {on: 1}\ntimeout: 1.5\nrest:\n  a: [1]";
    let lane: Lane = strict(source).unwrap().to().unwrap();
    assert_eq!(
        (lane.name.as_str(), lane.weight, lane.admission),
        ("0123456", 0, None)
    );
    assert_eq!(lane.tests, ["no", "1.10", "1e10", "null"]);
    assert_eq!(lane.env["on"], "1");
    assert_eq!(lane.timeout, Some(Duration::from_millis(1500)));
    assert_eq!(
        lane.rest.at("a.0").unwrap().error("bad").to_string(),
        "f.yml:7: bad"
    );
}

#[test]
fn floats_print_as_in_python() {
    let printed = [4.0, 1e16, 1e15, 0.00001, 0.0001, -1.5e-7, 1.25e100].map(python_float);
    assert_eq!(
        printed,
        [
            "4.0",
            "1e+16",
            "1000000000000000.0",
            "1e-05",
            "0.0001",
            "-1.5e-07",
            "1.25e+100"
        ]
    );
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![
        "[-a-c0-9 \n\t:#'\"\\\\{}\\[\\],&*!|>%@`.~<=?$]{0,12}",
        "(?s).{0,8}",
        "no|null|<<|1:30|0x1F|2020-05-13|---|k{1100}"
    ]
}

fn any_node() -> impl Strategy<Value = Node> {
    let scalar = prop_oneof![
        Just(Node::null()),
        any::<bool>().prop_map(Node::from),
        any::<i64>().prop_map(Node::from),
        any::<f64>().prop_map(Node::from),
        any_text().prop_map(Node::from),
        "[a-c][a-c #:\n-]{0,12}".prop_map(Node::from),
    ];
    scalar.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Node::list),
            prop::collection::vec((any_text(), inner), 0..4).prop_map(Node::map),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(node in any_node()) {
        prop_assert_eq!(strict(&node.to_yaml()), Ok(node.clone()));
        prop_assert_eq!(Node::from_serialize(&node), Ok(node));
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_line(parts in prop::collection::vec(any_text(), 0..6)) {
        if let Err(error) = strict(&parts.concat()) {
            prop_assert!(error.line().is_some());
        }
    }
}
