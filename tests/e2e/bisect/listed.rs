//! Verdicts and refusals, over revisions that a file lists.

use super::*;
use crate::support::assert_has;

fn bisect(script: &str, more: &[&str]) -> Value {
    let rig = Rig::new();
    listed(&rig, script, json!({}), json!({}));
    rig.json(0, &with(&LISTED, more))
}

#[test]
fn the_culprit_is_named_and_its_steps_join_no_trend() {
    let rig = Rig::new();
    let mainline = json!({"kind": "mainline", "branch": "main"});
    let in_runtime =
        format!("grep -qx \"revision: $PERFLANE_REVISION\" runtime.yml || exit; {SLOW_FROM_13}");
    listed(&rig, &in_runtime, mainline, json!({}));

    let found = rig.json(0, &with(&LISTED, &["--good=r2", "--bad=r19"]));

    assert_eq!(
        (&found["verdict"], culprits(&found)),
        (&json!("found"), vec!["r13"])
    );
    let percent = found["culprits"][0]["percent"].as_f64().unwrap();
    assert!((-21.0..-19.0).contains(&percent), "{percent}");
    let started = rig.started(1);
    assert_eq!(found["runs"], started.len());
    assert!(!started.iter().any(|one| one == "r1" || one == "r20"));
    assert!(!rig.json(0, &["trends"]).to_string().contains("\"p\""));
    let id = found["id"].as_str().unwrap();
    let text = rig.expect(0, &["status", id]);
    assert_has(&text, "r13 changed `ops` by -");
    let why = text.split_once("why: perflane ").unwrap().1.trim();
    assert_has(&rig.expect(0, &Vec::from_iter(why.split(' '))), "r12");
    assert_has(&rig.expect(0, &["bisect", "--list"]), id);
}

#[test]
fn two_culprits_are_both_named_by_several_workers() {
    let script = "n=${PERFLANE_REVISION#r}; level=$((n < 5 ? 1000 : n < 16 ? 850 : 700))";
    assert_eq!(culprits(&bisect(script, &["--workers=3"])), ["r5", "r16"]);
}

#[test]
fn a_cost_is_worse_when_it_grows() {
    let rig = Rig::new();
    let script = "level=$((${PERFLANE_REVISION#r} < 7 ? 1000 : 1300))";
    listed(&rig, script, json!({}), json!({}));
    assert_has(&rig.expect(0, &LISTED), "is better at r20");

    listed(
        &rig,
        script,
        json!({"metrics": {"ops": {"better": "lower"}}}),
        json!({}),
    );
    assert_eq!(culprits(&rig.json(0, &LISTED)), ["r7"]);
}

#[test]
fn it_does_not_guess() {
    let alike = bisect("level=1000", &[]);
    assert_eq!(
        (&alike["verdict"], culprits(&alike)),
        (&json!("not_reproduced"), vec![])
    );

    let hidden = format!("[[ $PERFLANE_REVISION != r1[12] ]] || exit 7; {SLOW_FROM_13}");
    let range = bisect(&hidden, &[]);
    assert_eq!(
        (&range["verdict"], culprits(&range)),
        (&json!("range"), vec![])
    );
    let suspects = &range["ranges"][0];
    assert_eq!([&suspects["first"], &suspects["last"]], ["r11", "r13"]);
}

#[test]
fn a_spent_budget_gives_a_range_and_a_larger_one_goes_on() {
    let rig = Rig::new();
    listed(&rig, SLOW_FROM_13, json!({}), json!({}));
    let short = rig.json(0, &with(&LISTED, &["--budget=7"]));
    assert_eq!(
        (&short["verdict"], &short["runs"]),
        (&json!("range"), &json!(7))
    );
    let resume = ["bisect", "--resume", short["id"].as_str().unwrap()];
    assert_has(&rig.expect(0, &resume), "only with a larger --budget");

    let found = rig.json(0, &with(&resume, &["--budget=40"]));

    assert_eq!(culprits(&found), ["r13"]);
    assert_eq!(found["runs"], rig.started(1).len());
}

#[test]
fn a_revision_is_built_once_and_one_that_does_not_build_is_skipped() {
    let make = |file: &str| {
        format!(
            "echo $PERFLANE_REVISION >> \"$RIG/built\"; [ $PERFLANE_REVISION != r1 ] || exit 9\n\
             {SLOW_FROM_13}; echo $level > {file}"
        )
    };
    let ways = [
        (
            json!({"build": make("\"$PERFLANE_BINARY\"")}),
            json!({}),
            "$PERFLANE_BINARY",
        ),
        (json!({}), json!({"setup": make("program")}), "program"),
    ];
    for (build, task, program) in ways {
        let rig = Rig::new();
        listed(&rig, &format!("level=$(cat {program})"), build, task);

        let found = rig.json(0, &with(&LISTED, &["--workers=2"]));

        assert_eq!(culprits(&found), ["r13"]);
        assert_has(&found["notes"].to_string(), "r1 was skipped");
        let mut built = Vec::from_iter(rig.read("built").lines().map(str::to_owned));
        built.sort();
        assert!(built.is_sorted_by(|a, b| a < b), "{built:?}");
        assert!(rig.started(1).len() > built.len());
        let kept = std::fs::read_dir(rig.path(".perflane/artifacts/bisections"));
        assert_eq!(kept.into_iter().flatten().count(), 0);
    }
}

#[test]
fn a_build_that_never_runs_exits_1() {
    let rig = Rig::new();
    listed(&rig, "exit 4", json!({}), json!({}));
    assert_has(&rig.expect(1, &LISTED), "too few revisions build and run");
}

#[test]
fn a_metric_that_is_unknown_or_reported_twice_is_refused_with_the_choices() {
    let rig = Rig::new();
    listed(
        &rig,
        SLOW_FROM_13,
        json!({}),
        json!({"tests": ["one", "two"]}),
    );

    let wrong = rig.expect(2, &["bisect", "b.yml", "--metric=opps", "--revisions=list"]);
    assert_has(&wrong, "did you mean `ops`");
    assert_has(&rig.expect(2, &LISTED), "--test `two`");
    assert_has(
        &rig.expect(2, &with(&LISTED, &["--test=tvo"])),
        "no test `tvo`",
    );
    let found = rig.json(0, &with(&LISTED, &["--test=two"]));
    assert_eq!(culprits(&found), ["r13"]);
}

#[test]
fn a_fault_in_the_list_names_its_line_and_a_list_from_windows_works() {
    let rig = Rig::new();
    listed(&rig, SLOW_FROM_13, json!({}), json!({}));
    for (list, more, cause) in [
        (
            "r1\n\nr2\nr1\n",
            "--json",
            "list:4: `r1` is listed on line 1 too",
        ),
        (
            "r1\n",
            "--json",
            "at least the good revision and the bad one",
        ),
        ("r1\nr2\n", "--bad=r3", "does not list `r3`"),
        ("r1\nr2\n", "--good=r2", "list:2: `r2` is the good end"),
    ] {
        rig.write("list", list);
        assert_has(&rig.expect(2, &with(&LISTED, &[more])), cause);
    }

    let text = "\u{feff}r12 \r\n\r\nr13\r\nr14".encode_utf16();
    rig.write("list", Vec::from_iter(text.flat_map(u16::to_le_bytes)));
    assert_eq!(culprits(&rig.json(0, &LISTED)), ["r13"]);
}
