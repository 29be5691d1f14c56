use super::*;

fn workload(phase: Phase, text: &str) -> Result<Workload, InputError> {
    let mut properties = Properties::default();
    properties.parse(text, "w");
    Workload::new(phase, properties)
}

#[test]
fn a_bad_property_is_named_with_its_line() {
    for (line, message) in [
        (
            "threadcount=0",
            "w:3: threadcount must be a whole number from 1 to 100000, not \"0\"",
        ),
        (
            "recordcount=1e6",
            "w:3: recordcount must be a whole number from 0 up, not \"1e6\"",
        ),
        (
            "readproportion=NaN",
            "w:3: readproportion must be a number from 0 up, not \"NaN\"",
        ),
        (
            "readProportion=1",
            "w:3: unknown property readProportion; did you mean readproportion?",
        ),
        (
            "mongodb.fle=True",
            "w:3: mongodb.fle must be false (nothing else is supported), not \"True\"",
        ),
        (
            "readproportion=0\nupdateproportion=0",
            "every proportion is 0",
        ),
        (
            "operationcount=0",
            "the run would never end: set operationcount or maxexecutiontime",
        ),
    ] {
        let text = format!("recordcount=5\noperationcount=5\n{line}");
        assert_eq!(
            workload(Phase::Run, &text).err().unwrap().to_string(),
            message
        );
    }
}

#[test]
fn properties_of_other_databases_are_ignored_by_name() {
    let text =
        "recordcount=5\nredis.host=x\nworkload=site.ycsb.workloads.CoreWorkload\nmongodb.fle=False";
    assert_eq!(
        workload(Phase::Load, text).unwrap().ignored(),
        ["redis.host"]
    );
}

#[test]
fn clients_can_each_load_a_part_of_the_records() {
    let part = workload(
        Phase::Load,
        "recordcount=100\ninsertstart=40\ninsertcount=25",
    )
    .unwrap();
    assert_eq!((part.records.range, part.pace.operations), (40..65, 25));
    assert_eq!(part.records.first_new, 100);
    assert!(workload(Phase::Load, "recordcount=100\ninsertstart=200").is_err());
}
