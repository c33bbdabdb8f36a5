//! Prints what `known-failures.txt` should hold, and on standard error what is behind each line.

use memlift_sim::{WIDE_SEEDS, survey};

fn main() {
    let found = survey(WIDE_SEEDS, |_| {});
    for (seed, failure) in &found.failures {
        eprintln!("seed {seed}: {failure}");
    }
    eprint!("{}", found.summary());
    print!("{}", found.list());
}
