use memlift_api::*;
use memlift_policy::*;

pub fn container(name: &str, limit_mib: u64) -> ContainerView {
    let size = Bytes::mib(limit_mib);
    ContainerView {
        name: name.into(),
        memory: (limit_mib > 0).then(|| MemorySpec {
            resources: Resources {
                request: size,
                limit: size,
            },
            request_owner: Owner::Other,
            limit_owner: Owner::Other,
            ..MemorySpec::default()
        }),
        ..ContainerView::default()
    }
}

/// A pod with one container, `app`, of 256 MiB.
pub fn pod(annotations: &[(&str, &str)]) -> PodView {
    PodView {
        id: PodRef {
            uid: PodUid("uid".into()),
            namespace: "shop".into(),
            name: "cart".into(),
            workload: "cart".into(),
        },
        annotations: annotations
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect(),
        containers: vec![container("app", 256)],
        ..PodView::default()
    }
}
