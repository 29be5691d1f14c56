use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::names::Matcher;

fn case(classname: &str, name: &str) -> Case {
    Case {
        classname: classname.into(),
        name: name.into(),
        seconds: Some(1.0),
        ..Case::default()
    }
}

#[test]
fn the_reports_of_real_runners_are_read() {
    let Some(corpus) = crate::skip::corpus("junit") else {
        return;
    };
    for (file, total, failed, skipped) in [
        ("comma-time", 1, 0, 0),
        ("ctest-generated", 5, 2, 2),
        ("go-gotestsum", 60, 13, 5),
        ("jest", 4239, 2, 30),
        ("nested-suites", 2, 0, 0),
        ("nextest", 3, 1, 0),
        ("pulsar", 808, 1, 14),
        ("pytest-horovod", 97, 0, 17),
        ("surefire-flaky", 1, 0, 0),
        ("testng-pulsar", 2, 1, 1),
    ] {
        let cases = read(corpus.join(format!("{file}.xml"))).unwrap().cases;
        let count = |status| cases.iter().filter(|case| case.status == status).count();
        assert_eq!(
            (cases.len(), count(Status::Failed), count(Status::Skipped)),
            (total, failed, skipped),
            "{file}"
        );
        let names: std::collections::BTreeSet<_> = cases.iter().map(Case::full_name).collect();
        assert!(
            by_test(&Vec::from_iter(names), &cases)
                .iter()
                .all(Option::is_some),
            "{file}"
        );
    }
}

#[test]
fn times_are_read_in_any_locale() {
    for (time, expected) in [
        ("0,160", Some(0.16)),
        ("1,024.12", Some(1024.12)),
        ("1.024,12", Some(1024.12)),
        ("1,000,341", Some(1_000_341.0)),
        ("1 024,5", Some(1024.5)),
        ("1.5e-3", Some(0.0015)),
        ("", None),
        ("-1", None),
        ("NaN", None),
        ("1e300", None),
    ] {
        assert_eq!(seconds(time), expected, "{time}");
    }
    let warnings = |time| {
        parse(
            format!("<testcase name='a' time='{time}'/>").as_bytes(),
            "f",
        )
        .unwrap()
        .warnings
        .len()
    };
    assert_eq!((warnings("1,078"), warnings("0,160")), (1, 0));
}

#[test]
fn a_report_that_is_cut_off_or_foreign_is_refused() {
    for source in [
        "",
        "<html/>",
        "<testsuite>\n<testcase name='a'/>",
        "<testsuite></testcase>",
        &"<a>".repeat(100_000),
    ] {
        assert!(
            parse(source.as_bytes(), "f.xml")
                .unwrap_err()
                .line()
                .is_some()
        );
    }
}

#[test]
fn a_failure_of_a_whole_suite_is_a_case_and_encodings_are_followed() {
    let source = b"<?xml version='1.0' encoding='ISO-8859-1'?><testsuite name='caf\xe9'><error>no &lt;db&gt; & &x;</error></testsuite>";
    let cases = parse(source, "f").unwrap().cases;
    assert_eq!(
        (
            cases[0].full_name().as_str(),
            cases[0].status,
            cases[0].message.as_str()
        ),
        ("café", Status::Error, "no <db> & &x;")
    );
}

#[test]
fn cases_match_the_names_that_runners_list() {
    for (listed, class, name) in [
        (
            "tests/test_a.py::TestB::test_c[x/y.z-1]",
            "tests.test_a.TestB",
            "test_c[x/y.z-1]",
        ),
        ("api/tests/test_a.py::test_c", "tests.test_a", "test_c"),
        ("tests/test_a.py::test_c", "api.tests.test_a", "test_c"),
        ("tests/test_a.py::test_c", "tests.test_a", "test_c[1]"),
        ("tests/test_a.py", "tests.test_a.TestB", "test_c"),
        ("TestGet", "example.com/pkg", "TestGet/empty"),
        ("example.com/pkg.TestGet", "example.com/pkg", "TestGet"),
        ("krate::bin tests::adds", "krate::bin", "tests::adds"),
        ("FooTest#bar", "org.example.FooTest", "bar"),
        ("org.example.FooTest", "org.example.FooTest", "bar"),
        ("org.example.FooTest", "org.example.FooTest$Empty", "bar"),
        ("logs in", "anything", "logs in"),
    ] {
        assert_eq!(
            Matcher::new(&["other", listed]).case(&case(class, name)),
            Some(1),
            "{listed}"
        );
    }
}

#[test]
fn a_case_never_stands_in_for_another_test() {
    let matcher = Matcher::new(&[
        "a/test_x.py::test_c",
        "b/test_x.py::test_c",
        "a/test_x.py::test_d[1]",
    ]);
    for (class, name) in [
        ("test_x", "test_c"),
        ("c.test_x", "test_c"),
        ("a.test_x", "test_d[2]"),
        ("a.test_x", "test_cc"),
    ] {
        assert_eq!(matcher.case(&case(class, name)), None, "{class} {name}");
    }
}

#[test]
fn parts_fold_into_the_worst_status_and_count_their_time_once() {
    let failed = Case {
        status: Status::Failed,
        message: "boom".into(),
        ..case("p", "TestA/y")
    };
    let cases = [
        case("p", "TestA/x"),
        failed,
        case("p", "TestA"),
        case("p", "b[1]"),
        case("p", "b[2]"),
    ];
    let outcomes = by_test(&["TestA", "b", "c"], &cases);
    let brief: Vec<_> = outcomes
        .iter()
        .map(|case| {
            case.as_ref()
                .map(|case| (case.status, case.seconds, &*case.message))
        })
        .collect();
    assert_eq!(
        brief,
        [
            Some((Status::Failed, Some(1.0), "boom")),
            Some((Status::Passed, Some(2.0), "")),
            None
        ]
    );
}

#[test]
fn a_failure_that_no_listed_test_holds_is_found() {
    for (more, expected) in [
        (
            "<testcase name='TestMain'><failure>leak</failure></testcase>",
            &["leak"][..],
        ),
        (
            "<testcase name='b.py'><error message='no import'/></testcase>",
            &["no import"],
        ),
        ("<testcase name='b' status='error'/>", &[""]),
        (
            "<testsuite name='B'><error>no db</error></testsuite>",
            &["no db"],
        ),
        ("<error>no runner</error>", &["no runner"]),
        (
            "<testsuite name='B' errors='1'/>",
            &["the suite counts a failure that none of its tests has"],
        ),
        (
            "<testsuite errors='1'><testcase name='b'/></testsuite>",
            &["the suite counts a failure that none of its tests has"],
        ),
        (
            "<testsuite failures='1'><testcase name='b'><flakyFailure/></testcase></testsuite>",
            &[],
        ),
        ("<testsuite name='B' errors='0'/><testcase name='b'/>", &[]),
        ("<testcase name='a/part'><failure/></testcase>", &[]),
    ] {
        let report = format!("<testsuites><testcase name='a'/>{more}</testsuites>");
        let cases = parse(report.as_bytes(), "f").unwrap().cases;
        let found = unlisted_failures(&["a"], &cases);
        let messages: Vec<_> = found.iter().map(|case| &*case.message).collect();
        assert_eq!(messages, expected, "{more}");
    }
}

#[test]
fn a_declared_encoding_is_followed_only_if_the_bytes_are_not_utf_8() {
    for (declaration, name, expected) in [
        (
            "<?xml version='1.0' encoding='ISO-8859-1'?>",
            &b"caf\xe9"[..],
            "café",
        ),
        (
            "\n<?xml version=\"1.0\" encoding = \"latin1\"?>",
            b"caf\xe9",
            "café",
        ),
        (
            "<?xml version='1.0' encoding='ISO-8859-1'?>",
            "café".as_bytes(),
            "café",
        ),
        (
            "<?xml version='1.0' encoding='UTF-16'?>",
            "café".as_bytes(),
            "café",
        ),
        (
            "<?xml version='1.0' encoding='UTF-16'?>",
            b"caf\xe9",
            "caf\u{fffd}",
        ),
        (
            "<?xml version='1.0' encoding='UTF-8'?>",
            b"caf\xe9",
            "caf\u{fffd}",
        ),
        (
            "<?xml version='1.0' encoding='unheard-of'?>",
            b"caf\xe9",
            "caf\u{fffd}",
        ),
        ("", b"caf\xe9", "caf\u{fffd}"),
    ] {
        let source = [
            declaration.as_bytes(),
            b"<testsuite><testcase name='",
            name,
            b"'/></testsuite>",
        ];
        let cases = parse(&source.concat(), "f").unwrap().cases;
        assert_eq!(cases[0].name, expected, "{declaration}");
    }
}

#[test]
fn every_written_case_has_a_class_and_a_decimal_time() {
    let untimed = Case {
        seconds: None,
        ..case("", "good")
    };
    let failed = Case {
        file: Some("a.py".into()),
        status: Status::Failed,
        seconds: Some(2.0),
        message: "one\n\"two\"\x07".into(),
        output: "out".into(),
        ..case("c", "bad")
    };
    assert_eq!(
        write("b", &[untimed, failed]),
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="b" tests="2" failures="1" errors="0" skipped="0" time="2.000">
  <testsuite name="b" tests="2" failures="1" errors="0" skipped="0" time="2.000">
    <testcase classname="b" name="good" time="0.000"/>
    <testcase classname="c" name="bad" file="a.py" time="2.000">
      <failure message="one&#10;&quot;two&quot;\u{7}"></failure>
      <system-out>out</system-out>
    </testcase>
  </testsuite>
</testsuites>
"#
    );
}

#[test]
fn characters_that_xml_forbids_are_spelt_out() {
    let written = write(
        "b",
        &[Case {
            output: "\x1b[31m\0]]>".into(),
            ..case("c", "n")
        }],
    );
    assert!(
        written.contains(r"<system-out>\u{1b}[31m\u{0}]]&gt;</system-out>"),
        "{written}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_and_no_damage_panics(name in "[ -~é\n\t\r]{1,20}", at in any::<prop::sample::Index>(), byte in any::<u8>()) {
        let case = Case { suite: "s".into(), status: Status::Failed, message: name.clone(), details: "d".into(), ..case("c", &name) };
        let mut written = write("b", std::slice::from_ref(&case)).into_bytes();
        prop_assert_eq!(parse(&written, "f").unwrap().cases, [case]);
        *at.get_mut(&mut written) = byte;
        prop_assert!(parse(&written, "f").map_or(true, |parsed| parsed.cases.len() <= 1));
    }
}

fn statuses_of(names: &[&str], xml: &str) -> Vec<Option<Status>> {
    let cases = parse(xml.as_bytes(), "r.xml").unwrap().cases;
    let outcomes = by_test(names, &cases).into_iter();
    outcomes.map(|case| Some(case?.status)).collect()
}

#[test]
fn a_file_matches_whether_its_path_is_absolute_or_on_its_suite() {
    let xml = r#"<testsuites>
        <testsuite name="a" file="/work/web/a.spec.js"><testsuite name="inner">
            <testcase name="x"><failure/></testcase></testsuite></testsuite>
        <testsuite name="b"><testcase name="y" file="lib/b.test.ts"/></testsuite>
        <testsuite name="c"><testcase name="z" file="index.test.js"/></testsuite></testsuites>"#;
    let names = [
        "web/a.spec.js",
        "/home/me/lib/b.test.ts",
        "/p/one/index.test.js",
        "/p/two/index.test.js",
        "x/a.spec.js",
    ];

    assert_eq!(
        statuses_of(&names, xml),
        [Some(Status::Failed), Some(Status::Passed), None, None, None]
    );
}

#[test]
fn the_group_of_xdist_is_no_part_of_a_name() {
    let xml = r#"<testsuite name="pytest"><testcase classname="m" name="test_a@g"/>
        <testcase classname="m" name="test_b[me@x.org]@g"><failure/></testcase>
        <testcase classname="m" name="test_c[you@x.org]"/></testsuite>"#;
    let names = ["m.py::test_a", "m.py::test_b[me@x.org]", "m.py::test_c[you"];

    assert_eq!(
        statuses_of(&names, xml),
        [Some(Status::Passed), Some(Status::Failed), None]
    );
}

#[test]
fn only_a_suite_that_counts_no_tests_is_empty() {
    let xml = r#"<testsuites><testsuite name="x/none" tests="0"/><testsuite name="x/lost" tests="2"/>
        <testsuite name="x/broken" tests="0" errors="1"/></testsuites>"#;

    let empty = parse(xml.as_bytes(), "r.xml").unwrap().empty_suites;

    assert_eq!(
        Vec::from_iter(empty.iter().map(|case| &case.name)),
        ["x/none"]
    );
}

#[test]
fn imported_times_go_to_the_listed_test_file_class_or_package() {
    let times = [
        ("org.a.Cart.adds", 3.0),
        ("org.a.Cart$Nested.drops(int)[1]", 2.0),
        ("host.io/m/p.TestSum", 1.5),
        ("host.io/m/p.TestSum/v1.2", 1.0),
        ("host.io/m/p.TestPar", 0.0),
        ("host.io/m/p.TestPar/a", 4.0),
        ("host.io/m/p.TestPar/b", 3.0),
        ("tests/t.py::A::test_x[a.b]", 0.25),
        ("tests/t.py::test_y", 0.5),
        ("src/a.test.js::cart adds v1.2", 7.0),
    ];
    let time_of = |name: &str| time_by_test(&[name], times.into_iter())[0];

    assert_eq!(
        [
            "org.a.Cart",
            "org.a",
            "TestSum",
            "TestPar",
            "tests/t.py",
            "src/a.test.js",
            "org.a.Car"
        ]
        .map(time_of),
        [
            Some(5.0),
            Some(5.0),
            Some(1.5),
            Some(4.0),
            Some(0.75),
            Some(7.0),
            None
        ]
    );
}

#[test]
fn a_name_of_many_groups_loses_only_its_last() {
    let xml = format!(
        r#"<testsuite><testcase name="t{}"/></testsuite>"#,
        "]@".repeat(50_000)
    );

    assert_eq!(statuses_of(&["t]"], &xml), [None]);
}
