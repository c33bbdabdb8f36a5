use super::*;
use crate::results::{Arm, Burst, Calls, Catch, Fate, Usage};

fn burst(arm: Arm, took: f64) -> Burst {
    let catch = Catch {
        to_patch: 0.005,
        to_limit: Some(0.6),
    };
    let raised = arm == Arm::Memlift;
    Burst {
        cell: "256:max:1".parse().unwrap(),
        arm,
        fate: Fate::Survived {
            took,
            longest_stall: 0.5,
            over_high: Some(3),
        },
        limits_mib: if raised { vec![768, 2304] } else { vec![] },
        patches: if raised {
            vec![Some(catch), None]
        } else {
            vec![]
        },
    }
}

fn results(runs: usize) -> Results {
    let bursts = [
        vec![burst(Arm::Large, 2.0)],
        vec![burst(Arm::Memlift, 3.5); runs],
    ]
    .concat();
    Results {
        bursts,
        bare: vec![0.4, 0.5, 0.9],
        ..Results::default()
    }
}

fn row(results: &Results, measure: &str) -> String {
    targets_table(results)
        .lines()
        .find(|line| line.contains(measure))
        .unwrap()
        .into()
}

#[test]
fn nothing_measured_meets_nothing() {
    let table = targets_table(&Results::default());
    assert!(
        table
            .lines()
            .skip(2)
            .all(|line| line.ends_with("| not measured |"))
    );
    write(&Results::default(), tempfile::tempdir().unwrap().path()).unwrap();
}

#[test]
fn survival_needs_200_runs_and_no_loss() {
    assert!(row(&results(199), "survived").contains("missed"));
    let mut results = results(200);
    assert!(row(&results, "survived").ends_with("| met |"));
    results.bursts.push(Burst {
        fate: Fate::Hung,
        ..burst(Arm::Memlift, 0.0)
    });
    assert!(row(&results, "survived").contains("missed"));
}

#[test]
fn times_are_judged_against_the_median_bare_patch() {
    for (measure, figure, verdict) in [
        ("patch sent", "1.0%", "| met |"),
        ("memory.max", "1.20 ×", "missed"),
        ("one thread", "3.0 ×", "| met |"),
    ] {
        let row = row(&results(10), measure);
        assert!(row.contains(figure) && row.contains(verdict), "{row}");
    }
}

#[test]
fn a_leaking_or_short_soak_misses() {
    let verdict = |samples: u32, leak: f64| {
        let point = |index: f64| Usage {
            at: index * 5.0,
            resident_mib: 7.0 + index * leak,
            peak_mib: 9.0,
            ..Usage::default()
        };
        row(
            &Results {
                soak: (0..samples).map(f64::from).map(point).collect(),
                ..Results::default()
            },
            "resident",
        )
    };
    assert!(verdict(400, 0.0).ends_with("| met |"));
    assert!(verdict(400, 0.004).contains("missed"));
    assert!(verdict(100, 0.0).contains("missed"));
}

#[test]
fn the_report_renders_from_json_with_its_picture_and_api_load() -> Result<()> {
    let calls = Calls {
        seconds: 1200.0,
        watches: 20.0,
        reads: 0.0,
        writes: 360.0,
        bursts: 100,
    };
    let json = serde_json::to_string(&Results {
        soak_calls: Some(calls),
        ..results(10)
    })?;
    let dir = tempfile::tempdir()?;
    write(&serde_json::from_str(&json)?, dir.path())?;
    let page = fs::read_to_string(dir.path().join(FILE))?;
    assert!(
        page.contains("| 20 in 1200 s | 83.3 |") && page.contains("over 100 bursts | 5.0 |"),
        "{page}"
    );
    let picture = fs::read_to_string(dir.path().join("survival.svg"))?;
    assert!(picture.contains("memlift (n = 10)") && picture.contains("unthrottled"));
    Ok(())
}
