//! The CloudFormation template. The endpoint also holds every other test to its roles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use perflane_formats::yaml::{self, RepeatedKeys};
use serde_json::Value;

use super::endpoint::elements;
use super::{DISPATCHER, Endpoint, WORKER};
use crate::rig::shipped;
use crate::support::{assert_has, expect, installed};

const TEMPLATE: &str = "deploy/aws/fleet.yml";

fn read(path: &str) -> String {
    fs::read_to_string(shipped(path)).unwrap()
}

/// The actions of a role's policies.
pub(super) fn allowed(role: &str) -> &'static BTreeSet<String> {
    static ROLES: LazyLock<BTreeMap<&str, BTreeSet<String>>> = LazyLock::new(|| {
        let template = yaml::parse(&read(TEMPLATE), TEMPLATE, RepeatedKeys::Refuse);
        let template: Value = template.unwrap().to().unwrap();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let actions = |role: &'static str| {
            let resources = &template["Resources"];
            let mut policies = items(&resources[role]["Properties"]["Policies"]);
            let shared = items(&resources[role]["Properties"]["ManagedPolicyArns"]);
            let shared = shared.iter().map(|arn| arn["Ref"].as_str().unwrap());
            policies.extend(shared.map(|name| resources[name]["Properties"].clone()));
            let statements = policies
                .iter()
                .flat_map(|p| items(&p["PolicyDocument"]["Statement"]));
            let actions = statements.flat_map(|statement| items(&statement["Action"]));
            (
                role,
                actions
                    .map(|action| action.as_str().unwrap().to_owned())
                    .collect::<BTreeSet<_>>(),
            )
        };
        [WORKER, DISPATCHER].map(actions).into()
    });
    &ROLES[role]
}

#[test]
fn the_roles_allow_exactly_the_calls_that_the_code_makes() {
    let calls = |source: &str| -> Vec<String> {
        let is_action = |text: &&str| text.starts_with("ec2:") || text.starts_with("autoscaling:");
        source
            .split('"')
            .filter(is_action)
            .map(String::from)
            .collect()
    };
    let ec2 = read("crates/aws/src/sdk/ec2.rs");
    let reaping = &ec2[ec2.find("async fn list(").unwrap()..ec2.find("async fn run(").unwrap()];
    // Those of the artifacts, and of deploy/aws/boot.sh. Without ListBucket, S3 answers a request
    // for a missing file with 403.
    let both = [
        "s3:GetObject",
        "s3:PutObject",
        "s3:AbortMultipartUpload",
        "s3:ListBucket",
        "secretsmanager:GetSecretValue",
    ];
    let both = both.map(String::from).to_vec();
    let leader = [
        calls(reaping),
        ["ec2:DetachInternetGateway", "s3:DeleteObject"]
            .map(String::from)
            .to_vec(),
        calls(&read("crates/aws/src/sdk/auto_scaling.rs")),
        both.clone(),
    ];

    assert_eq!(
        *allowed(WORKER),
        BTreeSet::from_iter([calls(&ec2), both].concat())
    );
    assert_eq!(*allowed(DISPATCHER), BTreeSet::from_iter(leader.concat()));
}

#[test]
fn the_template_passes_cfn_lint() {
    let Some(lint) = installed("cfn-lint") else {
        return;
    };
    expect(
        0,
        &Command::new(lint).arg(shipped(TEMPLATE)).output().unwrap(),
    );
}

#[test]
fn the_template_creates_an_empty_protected_group_and_a_dispatcher() {
    let Some(aws) = Endpoint::start() else { return };
    let (vpc, subnet) = aws.network("127.31.0.0/24");
    let mut query = url::form_urlencoded::Serializer::new(String::from("CreateStack"));
    query
        .append_pair("StackName", "fleet")
        .append_pair("TemplateBody", &read(TEMPLATE));
    query.append_pair("Capabilities.member.1", "CAPABILITY_IAM");
    let parameters = [
        ("Vpc", vpc.as_str()),
        ("Subnet", &subnet),
        ("AmqpUrl", "amqps://broker"),
        ("RedisUrl", "rediss://store"),
        ("ReleaseBucket", "releases"),
        ("ApiCidr", "127.0.0.0/8"),
    ];
    for (number, (key, value)) in (1..).zip(parameters) {
        query.append_pair(&format!("Parameters.member.{number}.ParameterKey"), key);
        query.append_pair(&format!("Parameters.member.{number}.ParameterValue"), value);
    }

    aws.ask("cloudformation", &query.finish());

    let stack = aws.ask("cloudformation", "DescribeStacks");
    assert_eq!(elements(&stack, "StackStatus"), ["CREATE_COMPLETE"]);
    assert_has(&stack, "DispatcherUrl");
    let group = aws.ask("autoscaling", "DescribeAutoScalingGroups");
    assert_eq!(elements(&group, "AutoScalingGroupName"), ["fleet-workers"]);
    assert_eq!(
        elements(&group, "NewInstancesProtectedFromScaleIn"),
        ["true"]
    );
    assert_eq!(aws.instances().len(), 1);
}
