//! `explain` tells every kill, names its Events, and leaves out what has no bearing on memory.

use memlift_api::{Blocker, KillCause, Why};
use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{Run, assert_has};

/// Its status remembers one kill, a minute ago, and the run since.
fn killed(restarts: i32) -> Value {
    let end = json!({"reason": "OOMKilled", "exitCode": 137, "startedAt": ago(200), "finishedAt": ago(60)});
    let status = container_status("app")
        .with("restartCount", restarts)
        .with("lastState/terminated", end)
        .with("state/running/startedAt", ago(50));
    protected("web").with("status/containerStatuses/0", status)
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap()).collect()
}

#[test]
fn three_kills_are_three_deaths_though_the_status_remembers_one() {
    let events = [
        kill_event(KillCause::NodeOutOfMemory, 400),
        kill_event(KillCause::TooFast, 199),
        kill_event(KillCause::TooFast, 60),
    ];
    let cluster = healthy().pods([killed(3)]).list(EVENTS, events);
    let text = cluster.clone().run("explain web").stdout;
    assert_eq!(text.matches("was OOM-killed").count(), 3, "{text}");
    assert_eq!(text.matches("MemoryOOMKilled").count(), 3, "{text}");
    let report = cluster.run("explain web -o json").json();
    assert_eq!(
        each(&report["deaths"], "cause"),
        ["node-oom", "limit", "limit"]
    );
    assert!(!each(&report["timeline"], "reason").contains(&"Restarted"));
}

#[test]
fn kill_that_the_container_outlived_is_shown_and_is_no_death() {
    let events = [120, 60, 20].map(|seconds| kill_event(KillCause::TooFast, seconds));
    let cluster = healthy().pods([killed(2)]).list(EVENTS, events);
    let text = cluster.clone().run("explain web").stdout;
    assert_eq!(text.matches("was OOM-killed").count(), 3, "{text}");
    let report = cluster.run("explain web -o json").json();
    assert_eq!(each(&report["deaths"], "cause"), ["limit"]);
}

#[test]
fn restarts_that_left_no_trace_are_counted() {
    let text = healthy().pods([killed(5)]).run("explain web").stdout;
    assert_has(&text, "has restarted 5 times");
    assert_has(&text, "4 earlier runs");
}

#[test]
fn unrelated_warnings_are_set_aside() {
    let warning = |reason: &str| event(reason, "Unrelated.", 30).with("type", "Warning");
    let events = [
        "FailedMount",
        "DNSConfigForming",
        "Unhealthy",
        "BackOff",
        "FailedScheduling",
    ];
    let others_oom = warning("SystemOOM").with("involvedObject", json!({"name": "a"}));
    let cluster = healthy()
        .list(EVENTS, events.map(warning))
        .list(NODE_EVENTS, [others_oom]);
    let text = cluster.clone().run("explain web").stdout;
    assert!(!text.contains("Unrelated."), "{text}");
    assert_has(&text, "left out: 6");
    let report = cluster.run("explain web -o json").json();
    assert_eq!(each(&report["timeline"], "reason"), ["Created"]);
    assert_eq!(each(&report["otherEvents"], "reason").len(), 6);
}

#[test]
fn events_that_bear_on_a_kill_stay_under_their_names() {
    let events = [
        event("BackOff", "Text.", 55),
        event("ResizeDeferred", "Text.", 54),
        own_event("ResizeRefused", "Text.", 53),
    ];
    let node_oom = event("SystemOOM", "Text.", 61).with("involvedObject", json!({"name": "a"}));
    let cluster = healthy()
        .pods([killed(1)])
        .list(EVENTS, events)
        .list(NODE_EVENTS, [node_oom]);
    let text = cluster.run("explain web").stdout;
    for reason in ["BackOff", "ResizeDeferred", "ResizeRefused", "SystemOOM"] {
        assert_has(&text, reason);
    }
}

#[test]
fn advice_that_points_to_an_expired_event_says_so() {
    let why = serde_json::to_value(Why::from(Blocker::Refused)).unwrap();
    let cluster = healthy().body(
        STATE,
        state_with_usage().with("pods/0/containers/0/cannotGrow", why),
    );
    let gone = "The pod has no ResizeRefused Event any more";
    assert_has(&cluster.clone().run("explain web").stdout, gone);
    let present = cluster.list(EVENTS, [own_event("ResizeRefused", "Over quota.", 5)]);
    assert!(!present.run("explain web").stdout.contains(gone));
}
