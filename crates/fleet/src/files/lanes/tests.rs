use super::*;
use crate::records::Kind;

fn refusal(source: &str) -> String {
    let parsed = LanesFile::parse(source, "lanes.yml");
    parsed.unwrap_err().to_string()
}

#[test]
fn a_fault_names_its_line_and_cause() {
    for (source, expected) in [
        (
            "lanes:\n- name: a\n  wieght: 2",
            "lanes.yml:3: unknown key `wieght`, did you mean `weight`?",
        ),
        (
            "lanes:\n- name: a\n- name: b\n  weight: 0",
            "lanes.yml:4: lane `b`: `weight` must be above 0",
        ),
        (
            "lanes:\n- name: a\n- name: a",
            "lanes.yml:3: lane `a`: `name` is used twice",
        ),
        (
            "lanes: [{name: release}]\nroutes:\n- {lane: relaese}",
            "lanes.yml:3: there is no lane `relaese`, did you mean `release`?",
        ),
        (
            "lanes: [{name: a}]\nworkers:\n  attempts: 0",
            "lanes.yml:3: `attempts` must be at least 1",
        ),
        (
            "lanes: [{name: a}]\nscaling: {provider: asg, max_workers: 2}",
            "lanes.yml:2: `group` must name",
        ),
        ("lanes: []", "lanes.yml:1: `lanes` must list a lane"),
    ] {
        let found = refusal(source);
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn the_first_matching_route_wins_and_else_the_first_lane() {
    let source = "
lanes: [{name: first}, {name: personal}, {name: release}]
routes:
  - {job: 'ci/*', lane: personal}
  - {project: 'widget*', kind: patch, lane: personal}
  - {branch: 'release/*', lane: release}";
    let lanes = LanesFile::parse(source, "lanes.yml").unwrap();
    let lane = |kind, branch| {
        let facts = Facts {
            project: Some("widgetdb"),
            kind,
            branch,
            ..Facts::default()
        };
        lanes.lane_for(&facts).as_str()
    };

    assert_eq!(lane(Some(Kind::Patch), Some("release/8")), "personal");
    assert_eq!(lane(None, Some("release/8/fix")), "release");
    assert_eq!(lane(Some(Kind::Mainline), None), "first");
}

#[test]
fn timeouts_that_would_take_live_workers_for_dead_are_refused() {
    for (settings, cause) in [
        (
            "workers: {lock_ttl: 100ms}",
            "`lock_ttl` must be at least 500ms",
        ),
        (
            "workers: {idle_timeout: 0}",
            "`idle_timeout` must be above 0",
        ),
    ] {
        let refused = LanesFile::parse(&format!("lanes: [{{name: a}}]\n{settings}"), "l.yml");
        assert_eq!(
            refused.unwrap_err().to_string(),
            format!("l.yml:2: {cause}")
        );
    }
}
