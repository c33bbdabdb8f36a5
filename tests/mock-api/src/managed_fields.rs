//! `managedFields` for a pod's spec and annotations: whoever changes a field takes it over.

use serde_json::{Value, json};

type Field = Vec<String>;

/// Records that `manager` made `new` of `old`. Upstream's `ResizeStrategy` filters `spec.resources`
/// out, so a resize leaves those fields to the pod's creator.
pub(crate) fn record(old: &Value, new: &mut Value, manager: &str, subresource: Option<&str>) {
    let before = fields(old);
    let is_filtered = |field: &Field| subresource.is_some() && field[1] == "f:resources";
    let changed: Vec<Field> = (fields(new).into_iter())
        .filter(|it| !before.contains(it) && !is_filtered(&it.0))
        .map(|(field, _)| field)
        .collect();
    let entries = &mut new["metadata"]["managedFields"];
    let mut all = entries.as_array().cloned().unwrap_or_default();
    let is_own = |it: &Value| it["manager"] == manager && it["subresource"] == json!(subresource);
    if !changed.is_empty() && !all.iter().any(is_own) {
        all.push(json!({"manager": manager, "operation": "Update", "subresource": subresource}));
    }
    for entry in &mut all {
        let is_own = is_own(entry);
        for field in &changed {
            let (last, parents) = field.split_last().unwrap();
            let set = &mut entry["fieldsV1"];
            if is_own {
                field
                    .iter()
                    .fold(set, |set, key| &mut set[key])
                    .clone_from(&json!({}));
            } else if let Some(set) = parents.iter().try_fold(set, |set, key| set.get_mut(key)) {
                set.as_object_mut().unwrap().remove(last);
            }
        }
    }
    *entries = all.into();
}

fn fields(pod: &Value) -> Vec<(Field, Value)> {
    let owned =
        json!({"spec": pod["spec"], "metadata": {"annotations": pod["metadata"]["annotations"]}});
    leaves(&owned, &[])
}

fn leaves(value: &Value, at: &[String]) -> Vec<(Field, Value)> {
    let below = |key: String, value| leaves(value, &[at, &[key]].concat());
    match value {
        Value::Null => Vec::new(),
        Value::Object(map) => (map.iter())
            .flat_map(|(key, value)| below(format!("f:{key}"), value))
            .collect(),
        Value::Array(items) if items.iter().all(|item| item["name"].is_string()) => (items.iter())
            .flat_map(|item| below(format!("k:{}", json!({"name": item["name"]})), item))
            .collect(),
        _ => vec![(at.to_vec(), value.clone())],
    }
}
