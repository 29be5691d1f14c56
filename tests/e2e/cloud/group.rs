//! Workers in an Auto Scaling group. The test starts a worker for each of moto's instances.

use std::time::Instant;

use super::endpoint::elements;
use super::{Endpoint, dispatcher};
use crate::rig::{Rig, column};
use crate::scaling::workers;
use crate::support::{eventually, wait_until};

fn group(aws: &Endpoint, element: &str) -> Vec<String> {
    elements(
        &aws.ask("autoscaling", "DescribeAutoScalingGroups"),
        element,
    )
}

#[test]
fn a_group_grows_by_capacity_and_shrinks_only_by_naming_retired_workers() {
    let (Some(rig), Some(aws)) = (Rig::on_servers(), Endpoint::start()) else {
        return;
    };
    let (_, subnet) = aws.network("127.30.0.0/24");
    let image = aws
        .ids("DescribeImages&Owner.1=amazon", "imageId")
        .pop_first()
        .unwrap();
    let launch = format!(
        "LaunchTemplateName=t&LaunchTemplateData.ImageId={image}&LaunchTemplateData.InstanceType=t3.small"
    );
    aws.ask("ec2", &format!("CreateLaunchTemplate&{launch}"));
    let sizes = "AutoScalingGroupName=g&MinSize=0&MaxSize=2&DesiredCapacity=0";
    let launch = format!(
        "LaunchTemplate.LaunchTemplateName=t&LaunchTemplate.Version=1&VPCZoneIdentifier={subnet}"
    );
    aws.ask(
        "autoscaling",
        &format!("CreateAutoScalingGroup&{sizes}&{launch}"),
    );
    let rig = aws.serve(rig);
    let lanes = "lanes: [{name: main}]\nworkers: {idle_timeout: 3s}\n\
                 scaling: {provider: asg, group: g, max_workers: 5, drain_within: 1s}";
    let leader = dispatcher(&rig, lanes);
    wait_until("rebalancing is off", || {
        group(&aws, "ProcessName") == ["AZRebalance"]
    });
    let build = rig.gated_build("t", &["a", "b", "c"]);

    let submitted = Instant::now();
    let id = rig.submit(&[&build]);

    let machines = eventually("there are two", || {
        Some(group(&aws, "InstanceId")).filter(|ids| ids.len() == 2)
    });
    let raised = |(at, form): &(Instant, super::endpoint::Form)| {
        form.contains_key("DesiredCapacity").then_some(*at)
    };
    let raised = aws.state().calls.iter().find_map(raised).unwrap();
    eprintln!(
        "desired capacity rose {:.2?} after `submit` began",
        raised - submitted
    );
    wait_until("both are protected", || {
        group(&aws, "ProtectedFromScaleIn") == ["true", "true"]
    });
    let busy = rig.worker(&["--machine", &machines[0]]);
    let held = rig.started(1).remove(0);
    let mut spare = rig.worker(&["--machine", &machines[1]]);
    let terminate = "TerminateInstanceInAutoScalingGroup";
    aws.state().refusals = vec![
        (terminate, "Throttling"),
        (terminate, "ScalingActivityInProgress"),
    ];
    ["a", "b", "c"]
        .iter()
        .filter(|test| **test != held)
        .for_each(|test| rig.open(test));
    rig.await_build(&id, |build| build["counts"]["passed"] == 2);
    assert_eq!(spare.exit().code(), Some(0));

    wait_until("only the busy one is left", || {
        group(&aws, "InstanceId") == machines[..1]
    });
    assert_eq!(group(&aws, "DesiredCapacity"), ["1"]);
    assert_eq!(aws.calls(terminate).len(), 3);
    assert_eq!(workers(&rig)[0]["pid"], busy.pid());
    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1, 1, 1]);
    wait_until("the group is empty", || {
        group(&aws, "DesiredCapacity") == ["0"]
    });
    assert!(aws.instances().is_empty());
    assert!(!leader.log().contains("ValidationError"));
}
