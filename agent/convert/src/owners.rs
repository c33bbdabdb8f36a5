//! Who last set a field, by the pod's `managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use memlift_api::BASELINE_KEY;
use memlift_policy::{ContainerKind, Owner};

/// The field manager of every write that memlift makes.
pub const FIELD_MANAGER: &str = "memlift";

/// The field of the pod's spec that holds containers of this kind.
pub fn spec_field(kind: ContainerKind) -> &'static str {
    match kind {
        ContainerKind::App => "containers",
        ContainerKind::Sidecar | ContainerKind::Init => "initContainers",
    }
}

pub fn of_baseline(pod: &ObjectMeta) -> Owner {
    owner(managers(
        pod,
        &["f:metadata", "f:annotations", &format!("f:{BASELINE_KEY}")],
    ))
}

/// `side` is `requests` or `limits`.
pub fn of_memory(pod: &ObjectMeta, kind: ContainerKind, container: &str, side: &str) -> Owner {
    owner(memory_managers(pod, kind, container, side))
}

/// Whether the container's memory request comes of a resize that is not memlift's.
pub fn was_resized_by_another(pod: &ObjectMeta, kind: ContainerKind, container: &str) -> bool {
    memory_managers(pod, kind, container, "requests")
        .iter()
        .any(|entry| entry.subresource.as_deref() == Some("resize") && !is_memlift(entry))
}

fn memory_managers<'a>(
    pod: &'a ObjectMeta,
    kind: ContainerKind,
    container: &str,
    side: &str,
) -> Vec<&'a ManagedFieldsEntry> {
    let (list, side) = (format!("f:{}", spec_field(kind)), format!("f:{side}"));
    let item = format!(r#"k:{{"name":"{container}"}}"#);
    managers(
        pod,
        &["f:spec", &list, &item, "f:resources", &side, "f:memory"],
    )
}

fn managers<'a>(pod: &'a ObjectMeta, path: &[&str]) -> Vec<&'a ManagedFieldsEntry> {
    let has_field = |entry: &&ManagedFieldsEntry| {
        let fields = entry.fields_v1.as_ref();
        fields
            .and_then(|fields| path.iter().try_fold(&fields.0, |set, key| set.get(key)))
            .is_some()
    };
    let entries = pod.managed_fields.iter().flatten();
    entries.filter(has_field).collect()
}

fn is_memlift(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(FIELD_MANAGER)
}

fn owner(managers: Vec<&ManagedFieldsEntry>) -> Owner {
    if managers.is_empty() {
        Owner::Nobody
    } else if managers.into_iter().any(is_memlift) {
        Owner::Memlift
    } else {
        Owner::Other
    }
}
