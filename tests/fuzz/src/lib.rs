//! Feeds one input to the parser that its first byte picks, and checks what comes out.

use std::fs;

use memlift_api::{Baselines, Bytes, Quantity, Resources, Why};
use memlift_cgroup::{Cgroup, Error, Tree};
use memlift_policy::{Config, ContainerView, MemorySpec, PodView, appraise};

const LIMIT: Bytes = Bytes::mib(256);
const CAP: Bytes = Bytes::mib(4096);

pub fn check(input: &[u8]) {
    let Some((parser, rest)) = input.split_first() else {
        return;
    };
    let text = String::from_utf8_lossy(rest);
    match parser {
        b'q' => quantity(&text),
        b'a' => annotation(&text),
        b'b' => baseline(&text),
        b'c' => cgroup_files(rest),
        b'm' => drop(Tree::candidates(&text, "0::/\n")),
        _ => {}
    }
}

fn quantity(text: &str) {
    if let Ok(quantity) = text.parse::<Quantity>() {
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }
}

fn baseline(text: &str) {
    if let Ok(ledger) = Baselines::parse(text) {
        assert_eq!(Baselines::parse(&ledger.render()), Ok(ledger));
    }
}

fn annotation(text: &str) {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    let resources = Resources {
        request: LIMIT,
        limit: LIMIT,
    };
    let view = PodView {
        annotations: [
            (key.into(), value.into()),
            ("memlift.io/enabled".into(), "true".into()),
        ]
        .into(),
        containers: vec![ContainerView {
            name: "app".into(),
            memory: Some(MemorySpec {
                resources,
                ..MemorySpec::default()
            }),
            ..ContainerView::default()
        }],
        ..PodView::default()
    };
    let pod = appraise(
        view,
        Config {
            cap: Some(CAP),
            ..Config::default()
        },
    )
    .expect("the pod has a memlift key");
    assert!(
        pod.containers[0]
            .ceiling
            .is_none_or(|ceiling| ceiling <= CAP)
    );
    assert!(!Why::join(&pod.not_protected).contains(char::is_control));
}

fn cgroup_files(content: &[u8]) {
    let dir = tempfile::tempdir().expect("a temporary directory");
    for file in [
        "memory.current",
        "memory.max",
        "memory.stat",
        "memory.events",
        "memory.pressure",
        "cgroup.events",
    ] {
        fs::write(dir.path().join(file), content).expect("a writable directory");
    }
    let cgroup = Cgroup::open(dir.path()).expect("a readable directory");
    let errors = [
        cgroup.read_usage().err(),
        cgroup.read_memory_stat().err(),
        cgroup.read_memory_max().err(),
        cgroup.read_memory_events().err(),
        cgroup.read_memory_pressure().err(),
        cgroup.read_populated().err(),
    ];
    assert!(
        errors
            .iter()
            .flatten()
            .all(|error| matches!(error, Error::Parse { .. }))
    );
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_seeds_pass_their_checks() {
        for seed in include_str!("../seeds.txt").lines() {
            super::check(seed.replace("\\n", "\n").as_bytes());
        }
    }
}
