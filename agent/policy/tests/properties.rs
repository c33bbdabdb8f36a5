//! Seeded property tests of the parsers. `PROPTEST_CASES` makes them longer.

mod common;

use memlift_api::*;
use memlift_policy::*;
use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};

const NUMBER_LIKE: &str =
    "[ +-]?[0-9]{0,24}[.,]?[0-9]{0,24} ?([kKmMgGtTpPeExXnush]i?[bB]?-?[0-9]{0,6})?";

fn any_value() -> impl Strategy<Value = String> {
    prop_oneof![NUMBER_LIKE, any::<String>()]
}

proptest! {
    #![proptest_config(Runs { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Runs::default() })]

    #[test]
    fn a_quantity_reads_back_as_it_prints(text in any_value()) {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }

    #[test]
    fn a_decimal_with_a_unit_is_exact(thousandths in 0u64..4_000_000, unit in 0usize..6) {
        let (suffix, size) = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("k", 1000), ("G", 1_000_000_000), ("e6", 1_000_000)][unit];
        let text = format!("{}.{:03}{suffix}", thousandths / 1000, thousandths % 1000);
        prop_assert_eq!(text.parse().map(Quantity::bytes), Ok(Bytes((thousandths * size).div_ceil(1000))));
    }

    #[test]
    fn case_and_spaces_do_not_change_a_size(number in 1u32..100_000, unit in " {0,2}[gG][iI][bB]? {0,2}") {
        prop_assert_eq!(parse_size(&format!(" {number}{unit}")), Ok(Bytes(u64::from(number) << 30)));
    }

    #[test]
    fn any_annotation_either_protects_within_bounds_or_says_why_not(
        key in "(app\\.|x\\.)?memlift\\.io/(max|hold|brake|lower-after|baseline|[a-zA-Z-]{1,8})",
        value in any_value(),
    ) {
        let cap = Bytes::mib(4096);
        let view = common::pod(&[(&key, &value), ("memlift.io/enabled", "true")]);
        let snapshot = appraise(view, Config { cap: Some(cap), ..Config::default() }).unwrap();
        match (snapshot.containers[0].ceiling, Why::join(&snapshot.not_protected)) {
            (Some(ceiling), why) if why.is_empty() => prop_assert!((Bytes::mib(256)..=cap).contains(&ceiling)),
            (None, why) if !why.is_empty() => prop_assert!(why.len() < 500 && !why.contains(char::is_control), "{why}"),
            other => prop_assert!(false, "{other:?}"),
        }
    }

    #[test]
    fn a_baseline_that_is_read_is_written_back_whole(request in NUMBER_LIKE, limit in 1u64..1 << 60, doublings: u32) {
        let text = format!(
            r#"{{"version":1,"containers":{{"app":{{"request":"{request}","limit":"{limit}","doublings":{doublings}}}}}}}"#
        );
        let baselines = Baselines::parse(&text);
        prop_assert_eq!(baselines.is_ok(), request.parse::<Quantity>().is_ok());
        if let Ok(baselines) = baselines {
            prop_assert_eq!(baselines.containers["app"].limit, Bytes(limit));
            prop_assert_eq!(Baselines::parse(&baselines.render()), Ok(baselines));
        }
    }
}
