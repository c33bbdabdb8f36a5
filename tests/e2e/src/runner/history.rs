//! The files that a run leaves in `target/e2e`.

use std::fs;

use anyhow::Result;

use crate::kit::clock::Time;
use crate::kit::cluster::Cluster;
use crate::kit::context::Context;
use crate::kit::lab::repository;
use crate::kit::pod::Pod;

/// What happened to the scenario's pods, and what the agent has said of no pod since `began`.
pub fn tell(cx: &Context, began: Time) -> String {
    let mut story: String = cx.pods().iter().map(Pod::describe).collect();
    let record = cx.cluster.record.lock();
    let general = record
        .log
        .iter()
        .filter(|line| line.at >= began && line.fields["pod"].is_null());
    story.extend(general.map(|line| format!("{:10.2} {line}\n", line.at)));
    story
}

/// `path` is the scenario's `suite::wave::scenario`. Returns the file's name.
pub fn save_story(path: &str, story: &str) -> Result<String> {
    save(&format!("{}.txt", path.replace("::", ".")), story)
}

pub fn save_log(cluster: &Cluster) -> Result<String> {
    let record = cluster.record.lock();
    let lines = record.log.iter();
    let log: String = lines.map(|it| format!("{:8.2} {it}\n", it.at)).collect();
    drop(record);
    save(&format!("agent@{}.log", cluster.lab.variant.name), &log)
}

fn save(name: &str, text: &str) -> Result<String> {
    const DIR: &str = "target/e2e";
    let dir = repository().join(DIR);
    fs::create_dir_all(&dir)?;
    fs::write(dir.join(name), text)?;
    Ok(format!("{DIR}/{name}"))
}
