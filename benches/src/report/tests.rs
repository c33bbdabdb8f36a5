use super::*;
use crate::results::{Arm, Catch, Cell, Fate, Part, Patch, Picture, Run, Sample, Trial};

const CELL: Cell = Cell::new(64, None, 1);

/// Results with one run for each bare apply latency, numbered from 0.
fn runs(bare: &[f64], samples: impl IntoIterator<Item = Sample>) -> Results {
    let run = |kernel: &f64| Run {
        parts: vec![Part::Bursts],
        bare: vec![Patch {
            case: "bare".into(),
            reply: 0.01,
            kernel: *kernel,
            status: None,
        }],
        ..Run::default()
    };
    Results {
        runs: (0..).zip(bare.iter().map(run)).collect(),
        samples: samples.into_iter().collect(),
        ..Results::default()
    }
}

/// Its stall is a tenth of its time, and its worst request a fifth.
fn sample(part: Part, arm: Arm, took: f64) -> Sample {
    Sample {
        run: 0,
        trial: Trial {
            part,
            cell: CELL,
            arm,
        },
        container: "p/c0".into(),
        fate: Fate::Survived {
            took,
            longest_stall: took / 10.0,
        },
        raises_mib: Vec::new(),
        catch: Some(Catch {
            to_patch: 0.01,
            to_limit: Some(0.15),
        }),
        worst_request: Some(took / 5.0),
    }
}

/// Six samples, a hundredth of a second apart.
fn six(part: Part, arm: Arm, from: f64) -> impl Iterator<Item = Sample> {
    (0..6).map(move |step| sample(part, arm, from + f64::from(step) / 100.0))
}

fn killed(sample: Sample) -> Sample {
    Sample {
        fate: Fate::Killed,
        worst_request: None,
        ..sample
    }
}

#[track_caller]
fn assert_row(results: &Results, measure: &str, figure: &str, verdict: &str) {
    let table = targets_table(results, true);
    let row = table.lines().find(|line| line.contains(measure)).unwrap();
    assert!(
        row.contains(figure) && row.replace('*', "").ends_with(&format!("| {verdict} |")),
        "{row}"
    );
}

#[test]
fn nothing_measured_meets_nothing() {
    let table = targets_table(&Results::default(), true);
    assert!(
        table
            .lines()
            .skip(2)
            .all(|line| line.ends_with("| not measured |"))
    );
    assert_eq!(summary(&Results::default()), "");
}

#[test]
fn survival_needs_200_bursts_with_64_threads_among_them_and_no_loss() {
    let mut hardest = sample(Part::Bursts, Arm::Memlift, 1.0);
    hardest.trial.cell.threads = 64;
    let mut results = runs(&[0.5], vec![sample(Part::Crowd, Arm::Memlift, 1.0); 200]);
    assert_row(&results, "survived", "200 of 200", "too few");
    results.samples.push(hardest.clone());
    assert_row(&results, "survived", "201 of 201", "met");
    results.samples.push(killed(hardest));
    assert_row(
        &results,
        "survived",
        "201 of 202; with 64 threads 1 of 2",
        "missed",
    );
}

#[test]
fn times_are_ratios_to_the_bare_patch() {
    let arms = |part| {
        [
            sample(part, Arm::Large, 1.0),
            sample(part, Arm::Memlift, 1.4),
        ]
    };
    let results = runs(
        &[0.5],
        [Part::Bursts, Part::Http, Part::Peak]
            .into_iter()
            .flat_map(arms),
    );
    assert_row(&results, "memory.max", "| 0.30 ", "missed");
    assert_row(&results, "stall of a burst", "| 0.28 ", "missed");
    assert_row(&results, "8× burst", "| 0.80 ", "met");
    assert_row(&results, "HTTP", "| 0.16 ", "met");
    assert_row(&results, "A peak", "| 0.28,", "missed");
}

#[test]
fn a_sample_is_compared_only_within_its_own_run() {
    let slow = |arm, took| Sample {
        run: 1,
        ..sample(Part::Bursts, arm, took)
    };
    let quick = |arm, took| sample(Part::Bursts, arm, took);
    let results = runs(
        &[0.5, 2.0],
        [
            quick(Arm::Large, 1.0),
            quick(Arm::Memlift, 1.25),
            slow(Arm::Large, 4.0),
            slow(Arm::Memlift, 5.0),
        ],
    );
    assert_eq!(results.time_added(Arm::Memlift, CELL), [0.5, 0.5]);
}

#[test]
fn only_a_difference_beyond_the_noise_misses() {
    for (from, verdict) in [(1.01, "met"), (1.5, "missed")] {
        let late = six(Part::Late, Arm::Late, from)
            .chain(six(Part::Bursts, Arm::Memlift, 1.0))
            .chain(six(Part::Late, Arm::Large, 0.5));
        let files = six(Part::Files, Arm::Memlift, from).chain(six(Part::Files, Arm::None, 1.0));
        let results = runs(&[0.5], late.chain(files));
        assert_row(&results, "5 s late", "n = 6", verdict);
        assert_row(&results, "Files", "n = 6", verdict);
    }
    let pair = [
        sample(Part::Files, Arm::Memlift, 3.0),
        sample(Part::Files, Arm::None, 1.0),
    ];
    assert_row(&runs(&[0.5], pair), "Files", "3.00 [?, ?]", "too few");
}

#[test]
fn a_death_misses_its_row_however_quick_the_survivors() {
    for (part, measure) in [(Part::Crowd, "18 containers"), (Part::Http, "HTTP")] {
        let lived = sample(part, Arm::Memlift, 1.0);
        let samples = [sample(part, Arm::Large, 1.0), lived.clone(), killed(lived)];
        assert_row(&runs(&[0.5], samples), measure, "some died", "missed");
    }
}

#[test]
fn running_a_part_again_keeps_the_others_and_their_bare_patches() {
    let mut results = runs(
        &[0.5],
        [
            sample(Part::Bursts, Arm::Memlift, 1.0),
            sample(Part::Crowd, Arm::Memlift, 1.0),
        ],
    );
    results.runs.get_mut(&0).unwrap().parts.push(Part::Crowd);
    results.clear(Part::Bursts);
    assert_row(&results, "memory.max", "", "not measured");
    assert_row(&results, "18 containers", "| 0.20,", "met");
    results.clear(Part::Crowd);
    assert!(results.runs.is_empty() && results.samples.is_empty());
}

#[test]
fn publishing_replaces_only_the_written_part_of_the_real_page() -> Result<()> {
    let mut results = runs(&[0.5], six(Part::Rivals, Arm::Memlift, 1.0));
    results.picture = Some(Picture {
        cell: CELL,
        usage: vec![(0.0, 1.0), (1.0, 512.0)],
        high: vec![(0.0, Some(48.0)), (0.5, None)],
        max: vec![(0.0, 64.0), (0.5, 640.0)],
        limit: vec![(0.0, 64.0), (0.5, 640.0)],
        steps: vec![(0.4, "patched".into())],
    });
    let (out, docs) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(
        out.path().join(results::FILE),
        serde_json::to_vec(&results)?,
    )?;
    fs::create_dir(docs.path().join("benchmarks"))?;
    fs::copy(
        repository().join("docs/benchmarks.md"),
        docs.path().join("benchmarks.md"),
    )?;
    let read = |name: &str| fs::read_to_string(docs.path().join(name));

    publish_to(out.path(), docs.path())?;
    let page = read("benchmarks.md")?;
    assert!(
        page.contains("| 6 of 6;")
            && page.contains("(benchmarks/survival.svg)")
            && page.contains("## Method"),
        "{page}"
    );
    assert!(read("benchmarks/burst.svg")?.contains("pods/resize"));
    assert!(read("benchmarks/survival.svg")?.contains("memlift (n = 6)"));
    publish_to(out.path(), docs.path())?;
    assert_eq!(read("benchmarks.md")?, page);
    Ok(())
}
