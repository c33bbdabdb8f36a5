//! Who last set a field, by the pod's `managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use memlift_api::BASELINE_KEY;
use memlift_policy::Owner;

/// The field manager of every write that memlift makes.
pub const FIELD_MANAGER: &str = "memlift";

pub fn of_baseline(pod: &ObjectMeta) -> Owner {
    of_field(
        pod,
        &["f:metadata", "f:annotations", &format!("f:{BASELINE_KEY}")],
    )
}

/// `list` is `containers` or `initContainers`, and `side` is `requests` or `limits`.
pub fn of_memory(pod: &ObjectMeta, list: &str, container: &str, side: &str) -> Owner {
    let (list, side) = (format!("f:{list}"), format!("f:{side}"));
    let item = format!(r#"k:{{"name":"{container}"}}"#);
    of_field(
        pod,
        &["f:spec", &list, &item, "f:resources", &side, "f:memory"],
    )
}

fn of_field(pod: &ObjectMeta, path: &[&str]) -> Owner {
    let mut owner = Owner::Nobody;
    for entry in pod.managed_fields.iter().flatten() {
        let fields = entry.fields_v1.as_ref();
        if fields
            .and_then(|fields| path.iter().try_fold(&fields.0, |set, key| set.get(key)))
            .is_some()
        {
            if entry.manager.as_deref() == Some(FIELD_MANAGER) {
                return Owner::Memlift;
            }
            owner = Owner::Other;
        }
    }
    owner
}
