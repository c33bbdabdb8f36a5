use memlift_api::Bytes;
use memlift_policy::Outcome;

use crate::k8s::refusal::outcome;

#[test]
fn a_403_says_by_how_much_the_raise_was_over() {
    let cases = [
        (
            "pods \"a\" is forbidden: exceeded quota: q, requested: limits.memory=512Mi,requests.memory=512Mi, \
             used: limits.memory=256Mi,requests.memory=128Mi, limited: limits.memory=700Mi,requests.memory=500Mi",
            Some(140),
        ),
        (
            "exceeded quota: q, requested: memory=1Gi, used: memory=1Gi, limited: memory=1536Mi",
            Some(512),
        ),
        (
            "pods \"a\" is forbidden: maximum memory usage per Container is 480Mi, but limit is 768Mi",
            Some(288),
        ),
        (
            "[maximum memory usage per Container is 700Mi, but limit is 768Mi, \
             maximum memory usage per Pod is 600Mi, but limit is 805306368]",
            Some(168),
        ),
        (
            "node didn't have enough allocatable resources: memory, requested: 805306368, allocatable: 536870912",
            Some(256),
        ),
        ("admission webhook \"x\" denied the request: no", None),
    ];
    for (message, mib) in cases {
        let Outcome::Forbidden { excess, .. } = outcome(403, message.into()) else {
            panic!("a 403 is a refusal");
        };
        assert_eq!(excess, mib.map(Bytes::mib), "{message}");
    }
}

#[test]
fn overload_and_conflicts_are_no_verdict() {
    for code in [401, 409, 429, 500, 503, 504] {
        assert!(
            matches!(outcome(code, String::new()), Outcome::Failed(_)),
            "{code}"
        );
    }
}
