//! What the policy makes of a baseline annotation.

mod common;

use common::pod;
use memlift_api::*;
use memlift_policy::*;

/// A pod whose container memlift has raised to 256 MiB, and which carries `annotation`.
fn raised(annotation: &str, config: Config) -> PodSnapshot {
    let mut view = pod(&[("memlift.io/enabled", "true"), (BASELINE_KEY, annotation)]);
    let memory = view.containers[0].memory.as_mut().unwrap();
    (memory.request_owner, memory.limit_owner) = (Owner::Memlift, Owner::Memlift);
    appraise(view, config).unwrap()
}

fn with_limit(limit: &str) -> String {
    format!(r#"{{"version":1,"containers":{{"app":{{"request":"{limit}","limit":"{limit}"}}}}}}"#)
}

#[test]
fn a_pod_that_release_82960d6_raised_keeps_its_baseline() {
    let written = r#"{"version":1,"containers":{"app":{"request":"128Mi","limit":"128Mi","started":{"id":"780122ec","limit":"128Mi"},"lastMove":"down","doublings":2}}}"#;
    let app = &raised(written, Config::default()).containers[0];
    assert_eq!(
        (app.baseline, app.limit),
        (Bytes::mib(128), Bytes::mib(256))
    );
}

#[test]
fn the_ceiling_comes_from_the_baseline_and_not_from_the_raised_limit() {
    let app = &raised(&with_limit("200Mi"), Config::default()).containers[0];
    assert_eq!(
        (app.baseline, app.ceiling),
        (Bytes::mib(200), Some(Bytes::mib(400)))
    );
}

#[test]
fn a_forged_baseline_lifts_the_ceiling_neither_past_the_limit_in_force_nor_past_the_cap() {
    let forged = with_limit("100Gi");
    assert_eq!(
        raised(&forged, Config::default()).containers[0].ceiling,
        Some(Bytes::mib(512))
    );
    let capped = Config {
        cap: Some(Bytes::mib(300)),
        ..Config::default()
    };
    assert_eq!(
        raised(&forged, capped).containers[0].ceiling,
        Some(Bytes::mib(300))
    );
}

#[test]
fn a_baseline_copied_from_another_pod_counts_for_nothing() {
    let copy = pod(&[
        ("memlift.io/enabled", "true"),
        (BASELINE_KEY, &with_limit("64Mi")),
    ]);
    assert_eq!(
        appraise(copy, Config::default()).unwrap().containers[0].baseline,
        Bytes::mib(256)
    );
}

#[test]
fn an_unreadable_baseline_of_a_raised_pod_is_reported_and_not_guessed_at() {
    let oversized = " ".repeat(LONGEST_BASELINE) + &with_limit("200Mi");
    for (annotation, cause) in [
        ("{", "not what memlift wrote"),
        (r#"{"version":2}"#, "newer"),
        (&oversized, "longer than"),
    ] {
        let snapshot = raised(annotation, Config::default());
        assert!(snapshot.not_protected[0].message.contains(cause), "{cause}");
        assert_eq!(snapshot.containers[0].ceiling, None);
    }
}
