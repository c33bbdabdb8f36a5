//! The baseline annotation, which every later release has to read.

mod common;

use common::pod;
use memlift_policy::*;

const VERSION_1: &str = include_str!("data/baseline-v1.json").trim_ascii();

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
fn version_1_opens_whole() {
    let ledger = Ledger::parse(VERSION_1).unwrap();
    let app = Resources {
        request: Bytes::mib(128),
        limit: Bytes(1_500_000_000),
    };
    assert_eq!(ledger.baseline("app"), Some(app));
    assert_eq!(ledger.render(), VERSION_1);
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
    let oversized = " ".repeat(LONGEST_BASELINE) + VERSION_1;
    for (annotation, cause) in [
        ("{", "not what memlift wrote"),
        (r#"{"version":2}"#, "newer"),
        (&oversized, "longer than"),
    ] {
        let snapshot = raised(annotation, Config::default());
        assert!(snapshot.not_protected.unwrap().contains(cause), "{cause}");
        assert_eq!(snapshot.containers[0].ceiling, None);
    }
}
