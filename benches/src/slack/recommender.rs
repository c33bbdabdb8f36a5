//! A recommender in the manner of the VPA, applied in place and at no cost.

use memlift_sim::MIB;

use super::Outcome;

/// Each minute the limit follows the highest use seen, yesterday included, plus 15%. A kill counts
/// as use of a fifth more than the limit, and 100 MiB more at least.
pub fn run(yesterday: &[u64], today: &[u64]) -> Outcome {
    let recommend = |peak: u64| peak + peak * 15 / 100;
    let mut peak = yesterday.iter().copied().max().unwrap_or_default();
    let (mut limit, mut outcome) = (recommend(peak), Outcome::default());
    for (second, &wanted) in today.iter().enumerate() {
        let killed = wanted > limit;
        peak = peak.max(if killed {
            (limit + limit / 5).max(limit + 100 * MIB)
        } else {
            wanted
        });
        outcome.kills += usize::from(killed);
        if (killed || second % 60 == 0) && recommend(peak) != limit {
            limit = recommend(peak);
            outcome.resizes += 1;
        }
        outcome.limits.push(limit);
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_jump_past_the_margin_kills() {
        assert_eq!(run(&[1000 * MIB], &[1100 * MIB; 5]).kills, 0);
        assert_eq!(run(&[1000 * MIB], &[1200 * MIB; 5]).kills, 1);
    }
}
