use serde_json::json;

use super::{each, revisions, run_all, trends};
use crate::rig::Rig;
use crate::support::assert_has;

#[test]
fn perf_json_is_imported_once_joins_the_series_of_builds_and_is_exported() {
    let rig = Rig::new();
    run_all(&rig, &revisions(&rig, [20]));
    let mut arguments = Vec::from([
        "trends",
        "import",
        "--project=db",
        "--task=bench",
        "--branch=main",
    ]);
    let files: Vec<_> = (0..8).map(|n| format!("old{n}/perf.json")).collect();
    for (number, file) in (0..).zip(&files) {
        let entry = |name, value: i32| {
            json!({"name": name, "start": 1e9 + f64::from(number), "workload": "shell",
                   "results": {"8": {"ops_per_sec": value, "ops_per_sec_values": [value]}}})
        };
        let latency = if number < 4 { -50 } else { -70 };
        let perf = json!({"results": [entry("ops", 800), entry("=latency", latency)]});
        rig.write(file, perf.to_string());
    }
    arguments.extend(files.iter().rev().map(String::as_str));
    rig.write("bad.json", "{\"results\":\n[1]}");

    assert_has(
        &rig.expect(2, &[&arguments[..], &["bad.json"]].concat()),
        "bad.json:2",
    );
    assert_eq!(rig.json(0, &arguments)["measurements"], 16);
    assert_eq!(rig.json(0, &arguments)["measurements"], 0);

    let found = trends(&rig);
    assert_eq!(each(&found["series"], "point_count"), [8, 9, 1]);
    assert_eq!(
        each(&found["series"], "better"),
        ["lower", "higher", "higher"]
    );
    assert_eq!(each(&found["changes"], "regression"), [true]);
    let csv = rig.expect(0, &["trends", "--project=db", "--metric=*latency", "--csv"]);
    assert_has(
        &csv,
        "db,main,,bench,'=latency,'=latency,8,lower,old0,,2001-",
    );
    rig.write("export.csv", csv);
    assert_eq!(
        each(&rig.json(0, &["changes", "export.csv"])["changes"], "label"),
        ["old4"]
    );
}

#[test]
fn changes_reads_a_file_however_a_spreadsheet_saved_it() {
    let rig = Rig::new();
    let row = |n| format!("c{n};{}.00{},5\r\n", if n < 6 { 2 } else { 1 }, n % 3);
    let text = format!(
        "\u{feff}commit;débit\r\n{}",
        (0..12).map(row).collect::<String>()
    );
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<_> = text.chars().skip(1).map(|c| c as u8).collect();

    for bytes in [text.into_bytes(), utf16, latin] {
        rig.write("f.csv", bytes);
        let changes = &rig.json(0, &["changes", "f.csv"])["changes"];
        assert_eq!(each(changes, "index"), [6]);
        assert_eq!(each(changes, "before"), [2001.5]);
        assert_eq!(each(changes, "after"), [1001.5]);
    }
    assert_has(&rig.expect(0, &["changes", "f.csv"]), "c6");
    assert_has(
        &rig.expect(2, &["changes", "f.csv", "--column=x"]),
        "no series `x`",
    );
    assert_has(&rig.expect(2, &["changes", "none.csv"]), "none.csv");
}
