//! What a cgroup's name says, under each driver and runtime.

use std::path::Path;

use glob::Pattern;

/// The last component. One that is not UTF-8 is no name of ours, and reads as empty.
pub(crate) fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The pod's name under cgroupfs and under systemd, where a dash would mean a deeper slice.
pub(crate) fn pod_patterns(uid: &str) -> Option<[Pattern; 2]> {
    let cgroupfs = format!("pod{}", Pattern::escape(uid));
    let systemd = format!("*-pod{}.slice", Pattern::escape(&uid.replace('-', "_")));
    Some([Pattern::new(&cgroupfs).ok()?, Pattern::new(&systemd).ok()?])
}

/// A name without what systemd adds: `kubelet-kubepods-burstable.slice` is `burstable`.
fn own_part(name: &str) -> &str {
    match name.strip_suffix(".slice") {
        Some(stem) => stem.rsplit('-').next().unwrap_or(stem),
        None => name,
    }
}

pub(crate) fn is_kubepods(name: &str) -> bool {
    own_part(name) == "kubepods"
}

pub(crate) fn is_qos_level(name: &str) -> bool {
    matches!(own_part(name), "burstable" | "besteffort")
}

/// Only meaningful inside a kubepods root: Talos has a `podruntime` beside it.
pub(crate) fn is_pod(name: &str) -> bool {
    own_part(name).starts_with("pod")
}

/// Whether this is a container, or a systemd unit other than a slice.
pub(crate) fn holds_processes(name: &str) -> bool {
    let units = [".scope", ".service", ".mount", ".socket", ".swap"];
    units.iter().any(|suffix| name.ends_with(suffix)) || container_id(name).is_some()
}

/// The id in `<id>`, `crio-<id>` or `{cri-containerd,crio,docker}-<id>.scope`.
pub(crate) fn container_id(name: &str) -> Option<&str> {
    let id = match name.strip_suffix(".scope") {
        Some(unit) => ["cri-containerd-", "crio-", "docker-"]
            .iter()
            .find_map(|runtime| unit.strip_prefix(runtime))?,
        None => name.strip_prefix("crio-").unwrap_or(name),
    };
    (id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}
