use super::each;
use crate::rig::Rig;
use crate::support::assert_has;

#[test]
fn a_slowdown_is_found_among_branches_units_and_rows_that_come_newest_first() {
    let rig = Rig::new();
    let row = |day: u32| {
        let took = if day < 9 { "800 ms" } else { "1.2 s" };
        format!("2026-05-{day:02},c{day},main,{took}\n2026-05-{day:02},t{day},try,90 ms\n")
    };
    let rows: String = (1..=14).rev().map(row).collect();
    rig.write("f.csv", format!("date,commit,branch,took\n{rows}"));

    let main = rig.json(0, &["changes", "f.csv", "--column=main/took"]);

    assert_eq!(main["unit"], "ms");
    assert_eq!(each(&main["changes"], "label"), ["c9"]);
    assert_eq!(each(&main["changes"], "percent"), [50.0]);
    let printed = rig.expect(0, &["changes", "f.csv"]);
    for part in [
        "main/took (ms)",
        "1 change(s) in 2 series",
        "`date` runs backwards",
    ] {
        assert_has(&printed, part);
    }
}
