//! Debian's programs, driven by the scripts in `tests/e2e/workloads`.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::command::run;
use super::context::Context;
use super::lab::repository;
use super::workload::Container;

pub const REDIS: &str = include_str!("../../workloads/redis.sh");
pub const PYTHON: &str = include_str!("../../workloads/python.sh");
pub const NODE: &str = include_str!("../../workloads/node.sh");
pub const POSTGRES_SORT: &str = concat!(
    include_str!("../../workloads/postgres.sh"),
    include_str!("../../workloads/postgres_sort.sh")
);
pub const POSTGRES_SCAN: &str = concat!(
    include_str!("../../workloads/postgres.sh"),
    include_str!("../../workloads/postgres_scan.sh")
);

/// A container that runs `script`. The first call on a lab loads the image, and may build it.
pub fn container(cx: &Context, name: &str, script: &str) -> Result<Container> {
    if !cx.cluster.lab.file("programs.loaded").exists() {
        let mut load = Command::new(repository().join("tests/lab/programs"));
        run(&mut load, "", 380, &|_| ())?;
    }
    let script = [include_str!("../../workloads/prelude.sh"), script].concat();
    let command = json!(["sh", "-c", script]);
    // PostgreSQL refuses to run as root.
    Ok(Container::new(name, "lab.invalid/programs:1", command)
        .set("securityContext", json!({"runAsUser": 65534})))
}
