//! `explain` does not take Events that it could not read for Events that do not exist.

use serde_json::json;

use crate::objects::*;
use crate::run::{Run, assert_has};

#[test]
fn unread_events_are_no_clean_record() {
    for (path, owner) in [(EVENTS, "pod"), (NODE_EVENTS, "node")] {
        for (code, why) in [
            (403, "you may not list events"),
            (500, "500 Internal Server Error"),
        ] {
            let cluster = healthy().refuse(path, code);
            let text = cluster.clone().run("explain web").stdout;
            assert_has(&text, &format!("The {owner}'s Events could not be read"));
            assert_has(&text, why);
            assert!(!text.contains("on record"), "{text}");
            let report = cluster.run("explain web -o json").json();
            assert_eq!(report["unread"], json!([format!("{owner}-events")]));
        }
    }
    assert_eq!(
        healthy().run("explain web -o json").json()["unread"],
        json!([])
    );
}

#[test]
fn sigkill_is_not_said_to_have_left_no_record() {
    let end = json!({"reason": "Error", "exitCode": 137, "finishedAt": ago(60)});
    let pod = pod("web", "256Mi").with("status/containerStatuses/0/lastState/terminated", end);
    let text = healthy()
        .pods([pod])
        .refuse(EVENTS, 403)
        .run("explain web")
        .stdout;
    assert_has(&text, "SIGKILL");
    assert!(!text.contains("on record"), "{text}");
}
