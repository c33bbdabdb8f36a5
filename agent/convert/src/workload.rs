//! The name of what a pod belongs to, which stays the same as its pods come and go.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

const LONGEST: usize = 253;
/// A CronJob names each Job after the minute, since 1970, that it was due.
const CRON_DIGITS: usize = 8;

pub fn of(pod: &Pod) -> String {
    let controller = pod
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true) && owner.kind != "Node");
    let name = match controller {
        Some(owner) => {
            let stem =
                owner
                    .name
                    .rsplit_once('-')
                    .filter(|(_, suffix)| match owner.kind.as_str() {
                        "ReplicaSet" => pod
                            .labels()
                            .get("pod-template-hash")
                            .is_some_and(|hash| hash == suffix),
                        "Job" => {
                            suffix.len() == CRON_DIGITS
                                && suffix.bytes().all(|byte| byte.is_ascii_digit())
                        }
                        _ => false,
                    });
            stem.map_or(owner.name.as_str(), |(stem, _)| stem)
        }
        None => pod
            .metadata
            .generate_name
            .as_ref()
            .or(pod.metadata.name.as_ref())
            .map_or("", |name| name.trim_end_matches('-')),
    };
    // The API server does not validate an owner's name, and this one goes into metric labels.
    let safe = |character: char| {
        if character.is_ascii_alphanumeric() || "-.".contains(character) {
            character
        } else {
            '_'
        }
    };
    name.chars().take(LONGEST).map(safe).collect()
}
