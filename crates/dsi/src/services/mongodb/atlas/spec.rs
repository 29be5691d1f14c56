//! An entry of `atlas.clusters` as the body of a request to create it.

use perflane_formats::yaml::Node;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::error::Result;

/// The keys of the first version of the API that today's has elsewhere, or under other names.
const MOVED: [&str; 6] = [
    "providerSettings",
    "numShards",
    "replicationFactor",
    "diskSizeGB",
    "autoScaling",
    "providerBackupEnabled",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Old {
    provider_settings: ProviderSettings,
    num_shards: Option<u8>,
    replication_factor: Option<u8>,
    #[serde(rename = "diskSizeGB")]
    disk_size_gb: Option<f64>,
    auto_scaling: Option<AutoScaling>,
    provider_backup_enabled: Option<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ProviderSettings {
    provider_name: String,
    region_name: String,
    instance_size_name: String,
    #[serde(rename = "diskIOPS")]
    disk_iops: Option<u32>,
    volume_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AutoScaling {
    #[serde(rename = "diskGBEnabled")]
    disk_gb_enabled: bool,
}

/// Translates DSI's form. Other keys are passed on for Atlas to check.
pub(crate) fn body(entry: &Node, name: &str, owner: &str) -> Result<Value> {
    let mut body = Value::Object(entry.to()?);
    if entry.get("providerSettings").is_some() {
        if let Some(regions) = entry
            .get("replicationSpecs")
            .or(entry.get("replicationSpec"))
        {
            let advice =
                "write a cluster of several regions in today's form, without providerSettings";
            return Err(regions.error(advice).into());
        }
        translate(entry.to()?, &mut body);
    }
    if body["terminationProtectionEnabled"] == true {
        return Err(entry
            .error("a cluster with termination protection could not be torn down")
            .into());
    }
    // YAML reads 8.0 as a number.
    if let Some(version) = entry.get("mongoDBMajorVersion").and_then(Node::text) {
        body["mongoDBMajorVersion"] = version.into();
    }
    body["name"] = name.into();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "@_.+-".contains(c);
    let tag = json!({"key": "perflane-owner", "value": owner.replace(|c| !allowed(c), "-")});
    match &mut body["tags"] {
        Value::Array(tags) => tags.push(tag),
        absent => *absent = json!([tag]),
    }
    Ok(body)
}

fn translate(old: Old, body: &mut Value) {
    let provider = old.provider_settings;
    let mut nodes = json!({
        "instanceSize": provider.instance_size_name,
        "nodeCount": old.replication_factor.unwrap_or(3),
        "diskSizeGB": old.disk_size_gb,
        "diskIOPS": provider.disk_iops,
        "ebsVolumeType": provider.volume_type,
    });
    if let Value::Object(nodes) = &mut nodes {
        nodes.retain(|_, value| !value.is_null());
    }
    let mut region = json!({
        "providerName": provider.provider_name,
        "regionName": provider.region_name,
        // The highest, which the only region must have.
        "priority": 7,
        "electableSpecs": nodes,
    });
    if let Some(scaling) = old.auto_scaling {
        region["autoScaling"] = json!({"diskGB": {"enabled": scaling.disk_gb_enabled}});
    }
    if let Value::Object(body) = body {
        body.retain(|key, _| !MOVED.contains(&key.as_str()));
    }
    let shards = old.num_shards.unwrap_or(1).into();
    body["replicationSpecs"] = vec![json!({"regionConfigs": [region]}); shards].into();
    if body["clusterType"].is_null() {
        body["clusterType"] = if shards > 1 { "SHARDED" } else { "REPLICASET" }.into();
    }
    // DSI's files give this as the text "True".
    if let Some(backup) = old.provider_backup_enabled.and_then(|backup| backup.text()) {
        body["backupEnabled"] = backup.eq_ignore_ascii_case("true").into();
    }
}
