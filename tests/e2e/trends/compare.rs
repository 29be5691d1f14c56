use super::{LANES, build_file, each, revisions, run_all};
use crate::rig::Rig;
use crate::support::assert_has;

#[test]
fn a_build_is_judged_against_its_base_a_release_or_another_build() {
    let rig = Rig::new();
    let mainline = run_all(&rig, &revisions(&rig, [0, 1, 2, 3, 4, 5, 18, 19, 20, 21]));
    let patches = [(5, 800), (21, 800), (20, 900)];
    let patches = patches.map(|(base, level)| build_file(&rig, base, level, "kind: patch"));
    let patches = run_all(&rig, &patches);
    let verdicts = |status, arguments: &[&str]| {
        let comparison = rig.json(status, &[&["compare"], arguments].concat());
        each(&comparison["metrics"], "verdict")
    };

    assert_eq!(verdicts(1, &[&patches[0]]), ["slower", "unchanged"]);
    assert_eq!(verdicts(0, &[&patches[1]]), ["unchanged"; 2]);
    assert_eq!(verdicts(0, &[&patches[2]]), ["faster", "unchanged"]);
    assert_eq!(verdicts(1, &[&patches[1], "--tag", "v1.0"])[0], "slower");
    assert_eq!(verdicts(1, &[&patches[1], "--base", "r5"])[0], "slower");
    assert_eq!(verdicts(1, &[&patches[1], &mainline[0]])[0], "slower");
    assert_eq!(verdicts(1, &[&mainline[6]])[0], "slower");
    assert_eq!(verdicts(0, &[&mainline[0]]), ["inconclusive"; 2]);
    assert_has(
        &rig.expect(2, &["compare", &patches[0], "--tag", "v9"]),
        "`v9`",
    );

    let _dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    let output = rig.command(&["submit", "r5.yml", "--wait"]).output();
    let output = String::from_utf8(output.unwrap().stdout).unwrap();
    assert_has(&output, "VERDICT");
    assert_has(output.lines().last().unwrap(), "main at r5: 1 slower");
}

#[test]
fn without_a_history_the_noise_comes_from_repeats() {
    let rig = Rig::new();
    let task = |name, level| {
        format!("- {{name: {name}, tests: [t], cmd: 'echo \">>> ops : $(({level} + $$ % 9)) 1\"'}}")
    };
    rig.write(
        "b.yml",
        format!(
            "project: p\ntasks:\n{}\n{}",
            task("old", 1000),
            task("new", 700)
        ),
    );
    let compare = |status, repeat| {
        let build = rig.json(0, &["run", "b.yml", "--repeat", repeat]);
        let id = build["id"].as_str().unwrap();
        rig.expect(status, &["compare", id, "--task=new", "--against-task=old"])
    };

    assert_has(&compare(0, "1"), "noise unknown");
    let repeated = compare(1, "5");
    assert_has(&repeated, "1 slower");
    assert_has(&repeated, "note: without a history");
}
