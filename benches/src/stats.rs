//! Estimates with 95% confidence intervals that assume no distribution.

const TAIL: f64 = 0.025;
const Z: f64 = 1.959_964;

/// A bound is `None` where the samples are too few to give one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub n: usize,
}

impl Estimate {
    /// `change` must keep the order of values.
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self {
            value: change(self.value),
            low: self.low.map(&change),
            high: self.high.map(&change),
            n: self.n,
        }
    }
}

/// The nearest-rank quantile, between the order statistics that the binomial distribution picks.
pub fn quantile(samples: &[f64], q: f64) -> Option<Estimate> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let n = sorted.len();
    let rank = (q * n as f64 - 1e-9).ceil() as usize;
    let value = *sorted.get(rank.saturating_sub(1))?;
    // at_most[k]: the chance that at most k samples fall below the true quantile.
    let (mut log_chance, mut sum) = (n as f64 * (1.0 - q).ln(), 0.0);
    let mut at_most = Vec::new();
    for k in 0..n {
        sum += log_chance.exp();
        at_most.push(sum);
        log_chance += ((n - k) as f64 / (k + 1) as f64 * q / (1.0 - q)).ln();
    }
    let low = at_most.iter().rposition(|chance| *chance <= TAIL);
    let high = at_most.iter().position(|chance| *chance >= 1.0 - TAIL);
    Some(Estimate {
        value,
        low: low.map(|k| sorted[k]),
        high: high.map(|k| sorted[k]),
        n,
    })
}

pub fn median(samples: &[f64]) -> Option<f64> {
    quantile(samples, 0.5).map(|estimate| estimate.value)
}

pub fn largest(samples: impl IntoIterator<Item = f64>) -> Option<f64> {
    samples.into_iter().reduce(f64::max)
}

/// How far `these` lie above `those`: Hodges and Lehmann's median of all differences, between the
/// ranks that the Mann-Whitney test picks. `n` counts `these`.
pub fn shift(these: &[f64], those: &[f64]) -> Option<Estimate> {
    let mut differences: Vec<f64> = these
        .iter()
        .flat_map(|a| those.iter().map(move |b| a - b))
        .collect();
    differences.sort_by(f64::total_cmp);
    let pairs = differences.len() as f64;
    let spread = Z * (pairs * (these.len() + those.len() + 1) as f64 / 12.0).sqrt();
    let outside = (pairs - 1.0) / 2.0 - spread;
    let outside = (outside >= 0.0).then_some(outside as usize);
    Some(Estimate {
        value: median(&differences)?,
        low: outside.map(|k| differences[k]),
        high: outside.map(|k| differences[differences.len() - 1 - k]),
        n: these.len(),
    })
}

/// A proportion, with Wilson's interval.
pub fn share(hits: usize, n: usize) -> Option<Estimate> {
    let (count, value) = (n as f64, hits as f64 / n as f64);
    let centre = value + Z * Z / (2.0 * count);
    let spread = Z * (value * (1.0 - value) / count + Z * Z / (4.0 * count * count)).sqrt();
    let bound = |edge: f64| Some((edge / (1.0 + Z * Z / count)).clamp(0.0, 1.0));
    (n > 0).then(|| Estimate {
        value,
        low: bound(centre - spread),
        high: bound(centre + spread),
        n,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(n: u32, q: f64) -> (Option<f64>, f64, Option<f64>) {
        let samples: Vec<f64> = (1..=n).rev().map(f64::from).collect();
        let estimate = quantile(&samples, q).unwrap();
        (estimate.low, estimate.value, estimate.high)
    }

    #[test]
    fn intervals_of_the_median_match_the_sign_test() {
        assert_eq!(ranks(100, 0.5), (Some(40.0), 50.0, Some(61.0)));
        assert_eq!(ranks(10, 0.5), (Some(2.0), 5.0, Some(9.0)));
        assert_eq!(ranks(6, 0.5), (Some(1.0), 3.0, Some(6.0)));
    }

    #[test]
    fn too_few_samples_leave_a_bound_open() {
        assert_eq!(ranks(5, 0.5), (None, 3.0, None));
        assert_eq!(ranks(367, 0.99).2, None);
        assert_eq!(ranks(368, 0.99).2, Some(368.0));
        assert_eq!(quantile(&[], 0.5), None);
    }

    #[test]
    fn intervals_of_a_shift_match_the_mann_whitney_table() {
        // The differences are 1 to n², and the table's critical values are none, 0, 5 and 23.
        let bounds = |n: i32| {
            let these: Vec<f64> = (1..=n).map(|k| f64::from(k * n)).collect();
            let estimate = shift(&these, &(0..n).map(f64::from).collect::<Vec<_>>()).unwrap();
            estimate.low.zip(estimate.high)
        };
        assert_eq!(
            [3, 4, 6, 10].map(bounds),
            [
                None,
                Some((1.0, 16.0)),
                Some((6.0, 31.0)),
                Some((24.0, 77.0))
            ]
        );
        assert_eq!(shift(&[1.0], &[]), None);
    }

    #[test]
    fn a_clean_sweep_still_has_a_lower_bound() {
        assert!((share(200, 200).unwrap().low.unwrap() - 0.9812).abs() < 1e-4);
        assert!((share(5, 10).unwrap().high.unwrap() - 0.7634).abs() < 1e-4);
        assert_eq!(share(0, 0), None);
    }
}
