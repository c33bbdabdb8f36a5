//! Generated input for every parser. The seed is fixed, so a run can be repeated; set
//! `PROPTEST_CASES` for a longer run and `PROPTEST_RNG_SEED` for a different one.

use std::env;
use std::path::Path;
use std::time::Duration;

use memlift_cgroup::{Bytes, Error, Limit, MemoryEvents, MemoryStat, Pressure, Tree};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::brake::{release, set_high, set_mark};
use crate::fixture::{Brake, Line, Node};

fn config() -> ProptestConfig {
    // The default has read both variables already.
    let mut config = ProptestConfig::default();
    if env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 128;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config.failure_persistence = None;
    config
}

/// Noise made of the kernel's own words, which gets further into a parser than random bytes do.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    const WORDS: &str = " | | |\n|\n|0|1|1 |-1|18446744073709551616|max|high |anon |populated |\
        some|full|total=|é|\\|\\040|\\777|/|..|-|0::|7:memory:|2 1 0:27 |rw - cgroup2 none rw";
    let word = select(Vec::from_iter(WORDS.split('|'))).prop_map(Vec::from);
    let piece = prop_oneof![9 => word, 1 => vec(any::<u8>(), 0..4)];
    vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn noise_is_read_or_refused_with_a_line_from_it(content in noise()) {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        for file in ["current", "max", "stat", "events", "pressure", "oom.group"] {
            node.write("c", &format!("memory.{file}"), &content);
        }
        node.write("c", "cgroup.events", &content);
        let errors = [
            cgroup.read_memory_current().err(),
            cgroup.read_memory_max().err(),
            cgroup.read_memory_stat().err(),
            cgroup.read_memory_events().err(),
            cgroup.read_memory_pressure().err(),
            cgroup.read_memory_oom_group().err(),
            cgroup.read_populated().err(),
        ];
        let text = String::from_utf8_lossy(&content);
        for error in errors.into_iter().flatten() {
            let quotes_it = matches!(&error, Error::Parse { line, .. } if text.contains(line));
            prop_assert!(quotes_it, "{error}");
        }
    }

    #[test]
    fn noise_in_proc_never_gives_an_empty_answer(mountinfo in noise(), own in noise()) {
        let mountinfo = String::from_utf8_lossy(&mountinfo);
        let as_fields = format!("2 1 0:27 {mountinfo} {mountinfo} rw - cgroup2 none rw");
        for own in [&String::from_utf8_lossy(&own), "0::/a"] {
            for mountinfo in [&*mountinfo, &as_fields] {
                let trees = Tree::candidates(mountinfo, own);
                prop_assert!(!trees.is_ok_and(|trees| trees.is_empty()));
            }
        }
    }

    #[test]
    fn any_mark_is_removed_by_a_release(value in noise()) {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        set_mark(&cgroup, &value);
        prop_assert_eq!(cgroup.read_brake()?, Brake::Marked);
        release(&cgroup);
        prop_assert_eq!(cgroup.read_brake()?, Brake::Off);
    }

    #[test]
    fn marks_round_trip(first in 1..1_u64 << 47, second in 1..1_u64 << 47) {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        let lines = [Bytes(first << 16), Bytes(second << 16)];
        cgroup.arm(lines[0])?;
        cgroup.arm(lines[1])?;
        prop_assert_eq!(cgroup.read_brake()?, Brake::Armed(lines[1]));
        set_high(&cgroup, Limit::Bytes(Bytes(1)));
        prop_assert_eq!(cgroup.read_brake()?, Brake::Foreign(Bytes(1)));
    }

    #[test]
    fn mount_points_round_trip(path in "/[a-z0-7é \t\n\\\\]{1,12}") {
        let escape = |c: char| match c {
            ' ' | '\t' | '\n' | '\\' => format!("\\{:03o}", u32::from(c)),
            _ => c.to_string(),
        };
        let escaped: String = path.chars().map(escape).collect();
        let mountinfo = format!("2 1 0:27 /.. {escaped} rw - cgroup2 none rw\n");
        let trees = Tree::candidates(&mountinfo, "0::/\n")?;
        prop_assert_eq!(trees[0].root(), Path::new(&path));
    }

    #[test]
    fn limits_round_trip(number in any::<Option<u64>>()) {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        let limit = number.map(Bytes).map_or(Limit::Max, Limit::Bytes);
        set_high(&cgroup, limit);
        prop_assert_eq!(cgroup.read_memory_high()?, limit);
    }

    #[test]
    fn stats_round_trip_in_both_spellings(
        values in any::<[Option<u64>; 10]>(),
        suffix in select(vec!["", "_file"]),
    ) {
        let keys = format!(
            "shmem file_dirty file_writeback active_file inactive_file slab_reclaimable workingset_refault{suffix} \
             workingset_activate{suffix} workingset_restore{suffix} pgsteal"
        );
        let lines = keys.split(' ').zip(values).filter_map(|(key, value)| {
            Some(format!("{key} {}\n{key}_anon something new\n", value?))
        });
        let node = Node::new();
        node.write("c", "memory.stat", lines.collect::<String>());
        let expected = MemoryStat {
            shmem: values[0].map(Bytes),
            file_dirty: values[1].map(Bytes),
            file_writeback: values[2].map(Bytes),
            active_file: values[3].map(Bytes),
            inactive_file: values[4].map(Bytes),
            slab_reclaimable: values[5].map(Bytes),
            workingset_refault_file: values[6],
            workingset_activate_file: values[7],
            workingset_restore_file: values[8],
            pgsteal: values[9],
        };
        prop_assert_eq!(node.cgroup("c").read_memory_stat()?, expected);
    }

    #[test]
    fn events_round_trip([high, max, oom, oom_kill] in any::<[u64; 4]>()) {
        let node = Node::new();
        let text =
            format!("low 1\nhigh {high}\nmax {max}\noom {oom}\noom_kill {oom_kill}\noom_group_kill 2\n");
        node.write("c", "memory.events", text);
        let expected = MemoryEvents { high, max, oom, oom_kill };
        prop_assert_eq!(node.cgroup("c").read_memory_events()?, expected);
    }

    #[test]
    fn pressure_round_trips([some, full] in any::<[u64; 2]>()) {
        let node = Node::new();
        let averages = "avg10=1.50 avg60=0.20 avg300=0.00";
        let text = format!("some {averages} total={some}\nfull {averages} total={full}\n");
        node.write("c", "memory.pressure", text);
        let [some, full] = [some, full].map(Duration::from_micros);
        prop_assert_eq!(node.cgroup("c").read_memory_pressure()?, Some(Pressure { some, full }));
    }
}
