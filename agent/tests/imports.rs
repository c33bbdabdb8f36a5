//! Imports point one way, as ARCHITECTURE.md says. Cargo sees to that between crates, and these
//! tests within them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::{Item, UseTree};

const CRATES: [&str; 8] = [
    ".",
    "api",
    "cli",
    "convert",
    "engine",
    "options",
    "policy",
    "../cgroup",
];

/// A path within its crate, such as `["pod", "plan"]`.
type Module = Vec<String>;

/// For each module of a crate, the others that it imports from. Unit tests are left out.
fn imports(krate: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(krate)
        .join("src");
    let mut paths = BTreeMap::new();
    for file in glob::glob(&format!("{}/**/*.rs", src.display())).unwrap() {
        let file = file.unwrap();
        let stem = file.strip_prefix(&src).unwrap().with_extension("");
        let names = stem.iter().map(|name| name.to_str().unwrap().to_owned());
        let module: Module = names
            .filter(|name| !["mod", "lib", "main"].contains(&name.as_str()))
            .collect();
        if module.iter().any(|name| name.starts_with("test")) {
            continue;
        }
        let mut used = Vec::new();
        for item in syn::parse_file(&fs::read_to_string(&file).unwrap())
            .unwrap()
            .items
        {
            if let Item::Use(item) = item {
                flatten(&item.tree, module.clone(), &mut used);
            }
        }
        paths.insert(module, used);
    }
    let owner = |path: &Module| {
        let mut prefixes = (0..=path.len()).rev().map(|length| path[..length].to_vec());
        prefixes.find(|prefix| paths.contains_key(prefix)).unwrap()
    };
    let others = |(module, used): (&Module, &Vec<Module>)| {
        (
            module.clone(),
            used.iter()
                .map(owner)
                .filter(|other| other != module)
                .collect(),
        )
    };
    paths.iter().map(others).collect()
}

/// Another crate's path ends up inside `at`, and so counts as no import.
fn flatten(tree: &UseTree, mut at: Module, paths: &mut Vec<Module>) {
    match tree {
        UseTree::Path(path) => {
            match path.ident.to_string() {
                name if name == "crate" => at.clear(),
                name if name == "super" => _ = at.pop(),
                name => at.push(name),
            }
            flatten(&path.tree, at, paths);
        }
        UseTree::Group(group) => group
            .items
            .iter()
            .for_each(|item| flatten(item, at.clone(), paths)),
        UseTree::Name(name) => paths.push([at, vec![name.ident.to_string()]].concat()),
        UseTree::Rename(_) | UseTree::Glob(_) => paths.push(at),
    }
}

/// Each layer may import those after it. The modules of one layer stay apart.
#[track_caller]
fn assert_layers(krate: &str, layers: &[&[&str]]) {
    let depth = |name: &str| {
        layers
            .iter()
            .position(|layer| layer.contains(&name))
            .unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    for (module, others) in imports(krate)
        .iter()
        .filter(|(module, _)| !module.is_empty())
    {
        for other in others.iter().filter(|other| other[0] != module[0]) {
            assert!(
                depth(&module[0]) < depth(&other[0]),
                "{module:?} imports {other:?}"
            );
        }
    }
}

#[test]
fn no_crate_has_an_import_cycle() {
    for krate in CRATES {
        let mut left = imports(krate);
        while let Some(leaf) = left
            .iter()
            .find(|(_, others)| !others.iter().any(|other| left.contains_key(other)))
        {
            left.remove(&leaf.0.clone());
        }
        assert!(
            left.is_empty(),
            "a cycle in {krate} is among {:?}",
            left.keys()
        );
    }
}

#[test]
fn the_policy_imports_down_its_layers() {
    assert_layers(
        "policy",
        &[
            &["node", "advice"],
            &["pod"],
            &["container"],
            &["reporter", "call"],
            &["context"],
            &["io", "config"],
            &["time", "tuning"],
        ],
    );
}

#[test]
fn host_k8s_and_report_meet_only_in_the_mailbox() {
    assert_layers(
        ".",
        &[
            &["daemon", "keeper"],
            &["standby"],
            &["host", "k8s", "report"],
            &["mailbox"],
            &["heartbeat", "node_lock", "signals"],
        ],
    );
}
