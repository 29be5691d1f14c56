use super::parse;

fn read(text: &str) -> String {
    match parse(text, "f", &[]) {
        Ok(series) => {
            let show = |s: &super::Series| format!("{} {:?}", s.name, s.values);
            series.iter().map(show).collect::<Vec<_>>().join("; ")
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn every_locale_gives_the_same_numbers() {
    for text in [
        "commit,ops\na1,1234.5\n123,7",
        "commit,ops,\n\na1,\"1,234.5\",\n,,\n123, 7 ,",
        "commit;ops\na1;1.234,5\n123;7",
        "sep=|\ncommit|ops\na1|1 234,5\n123|7",
        "Date\tops\n1/2/26\t1.2345E+03\n1/3/26\t7%",
        "time,ops\n1700000000,1234.5\n1700000060,7",
        "ops\n1234,5\n7",
        "commit,ops\na,1234.5\nb,7\nTotal,1241.5\nAverage:,620.75",
        "Results; nightly\n\ncommit,ops\n,(1/s)\na,1234.5\nb,7",
        r#"{"name": "ops", "values": [1234.5, 7]}"#,
    ] {
        assert_eq!(read(text), "ops [1234.5, 7.0]", "{text}");
    }
}

#[test]
fn a_mark_before_three_digits_is_read_as_the_rest_of_its_column_suggests() {
    assert_eq!(
        read("a;b;c\n1,234;1.234;1.234\n2;2;0.5"),
        "a [1.234, 2.0]; b [1234.0, 2.0]; c [1.234, 0.5]"
    );
}

#[test]
fn headings_are_optional_and_gaps_keep_their_rows() {
    assert_eq!(read("metric,value\nmean,1\nmean,2"), "mean [1.0, 2.0]");
    assert_eq!(read("1\n2"), "column 1 [1.0, 2.0]");
    assert_eq!(read("x,1\ny,#N/A\nz,3"), "column 2 [1.0, NaN, 3.0]");
    assert_eq!(read("commit,time\na,2.5\nb,2.4"), "time [2.5, 2.4]");
}

#[test]
fn rows_that_name_their_metric_are_sorted_into_series() {
    let text = "metric,threads,value\nops,1,5\nops,8,20\nops,1,6";
    assert_eq!(read(text), "ops/1 [5.0, 6.0]; ops/8 [20.0]");
}

#[test]
fn a_fault_is_told_with_its_line() {
    for (text, fault) in [
        ("ops\n1\n2\n\n1O\n4", "f:5: ops: `1O` is not a number"),
        ("a,b\n1,2\n1,2,5", "f:3: this row has 3 cells"),
        (
            "{\"values\": [1]}\n{\"values\": [\"x\"]}",
            "f:2: invalid type",
        ),
        ("", "f: it has no column of numbers"),
    ] {
        assert!(read(text).starts_with(fault), "{}", read(text));
    }
}
