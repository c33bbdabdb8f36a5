//! The agent's writes, as the API server's audit log shows them.

use anyhow::Result;
use serde_json::Value;

use super::lab::Lab;

#[derive(Debug)]
pub struct Write {
    /// Such as `pods`, `pods/resize` or `events`.
    pub resource: String,
    pub name: String,
    pub code: u64,
}

/// Every write that the agent has tried in `namespace`, accepted or not.
pub fn writes(lab: &Lab, namespace: &str) -> Result<Vec<Write>> {
    let log = std::fs::read_to_string(lab.file("audit.log"))?;
    Ok(log
        .lines()
        .filter_map(|line| parse(line, namespace))
        .collect())
}

fn parse(line: &str, namespace: &str) -> Option<Write> {
    let entry: Value = serde_json::from_str(line).ok()?;
    let object = &entry["objectRef"];
    let by_agent = entry["user"]["username"] == "system:serviceaccount:memlift:memlift";
    if !by_agent || object["namespace"] != namespace {
        return None;
    }
    let parts: Vec<_> = ["resource", "subresource"]
        .iter()
        .filter_map(|key| object[key].as_str())
        .collect();
    Some(Write {
        resource: parts.join("/"),
        name: object["name"].as_str().unwrap_or_default().to_owned(),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
    })
}
