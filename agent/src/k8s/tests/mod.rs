mod digests;
mod refusals;
mod versions;

use serde_json::Value;

fn view(pod: &Value) -> memlift_policy::PodView {
    super::digest::pod(&serde_json::from_value(pod.clone()).unwrap(), "memlift")
}
