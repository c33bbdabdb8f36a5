//! The baseline annotation, which every later release has to read.

use memlift_api::*;

/// As release 82960d6 wrote it, with every field that it had.
const VERSION_1: &str = include_str!("data/baseline-v1.json").trim_ascii();

#[test]
fn version_1_opens_whole() {
    let app = Baseline {
        gap: None,
        request: Bytes::mib(128),
        limit: Bytes(1_500_000_000),
        started: Some(Start {
            id: "780122ec64471abb1f3c475ceaba6ae81d411225c97c43358283136d773e2d01".into(),
            limit: Bytes::mib(2048),
        }),
        last_move: LastMove::Down,
        doublings: 2,
    };
    let proxy = Baseline::new(Resources {
        request: Bytes(1_288_490_189),
        limit: Bytes(1_288_490_189),
    });
    let expected = Baselines::new([("app".into(), app), ("proxy".into(), proxy)].into(), 1);
    assert_eq!(Baselines::parse(VERSION_1).as_ref(), Ok(&expected));
    assert_eq!(expected.render(), VERSION_1);
}

#[test]
fn version_1_opens_whole_with_the_fields_that_a2908da_added() {
    let text = include_str!("data/baseline-v1-pod-and-gap.json").trim_ascii();
    let baseline = |request, limit| Baseline::new(Resources { request, limit });
    let app = Baseline {
        started: Some(Start {
            id: "780122ec64471abb1f3c475ceaba6ae81d411225c97c43358283136d773e2d01".into(),
            limit: Bytes::mib(512),
        }),
        last_move: LastMove::Down,
        doublings: 2,
        gap: Some(Gap(Bytes::mib(128))),
        ..baseline(Bytes::mib(128), Bytes::mib(256))
    };
    let proxy = Baseline {
        gap: Some(Gap(Bytes::ZERO)),
        ..baseline(Bytes::mib(64), Bytes::mib(64))
    };
    let mut expected = Baselines::new([("app".into(), app), ("proxy".into(), proxy)].into(), 1);
    expected.pod = Some(baseline(Bytes(300_000_000), Bytes::ZERO));
    assert_eq!(Baselines::parse(text).as_ref(), Ok(&expected));
    assert_eq!(expected.render(), text);
}

#[test]
fn only_a_gap_that_has_widened_within_a_raise_is_overcommitted() {
    let overcommitted = |gap: &str, request, limit| {
        let app = format!(r#"{{"request":"128Mi","limit":"256Mi"{gap}}}"#);
        let text = format!(r#"{{"version":1,"containers":{{"app":{app}}}}}"#);
        let stored = Baselines::parse(&text).unwrap();
        assert_eq!(stored.render(), text);
        let (request, limit) = (Bytes::mib(request), Bytes::mib(limit));
        stored.containers["app"].overcommitted(Resources { request, limit })
    };
    assert_eq!(
        overcommitted(r#","gap":"128Mi""#, 200, 500),
        Bytes::mib(172)
    );
    assert_eq!(overcommitted("", 200, 500), Bytes::ZERO);
    assert_eq!(overcommitted(r#","gap":"1Mi""#, 128, 256), Bytes::ZERO);
}
