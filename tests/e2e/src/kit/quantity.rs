//! Quantities in the forms that the API server returns. The agent's parser is not used here,
//! because a mistake in it would then go unseen.

use serde_json::Value;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const PAGE: u64 = 4096;

/// Rounds up to a whole byte, as Kubernetes does.
pub fn bytes(quantity: &Value) -> Option<u64> {
    let text = quantity.as_str()?;
    let (digits, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let number: u64 = digits.parse().ok()?;
    number.checked_mul(match suffix {
        "m" => return Some(number.div_ceil(1000)),
        "" => 1,
        "k" => 1_000,
        "M" => 1_000_000,
        "G" => 1_000_000_000,
        "Ki" => 1 << 10,
        "Mi" => MIB,
        "Gi" => GIB,
        _ => 10u64.checked_pow(suffix.strip_prefix('e')?.parse().ok()?)?,
    })
}

/// What a cgroup holds for a limit of `bytes`.
pub fn whole_pages(bytes: u64) -> u64 {
    bytes - bytes % PAGE
}

pub fn mib(bytes: u64) -> u64 {
    bytes / MIB
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_forms_are_read_exactly() {
        for (text, expected) in [
            ("256Mi", Some(268_435_456)),
            ("1500M", Some(1_500_000_000)),
            ("1288490188800m", Some(1_288_490_189)),
            ("129e6", Some(129_000_000)),
            ("4096", Some(4096)),
            ("4GB", None),
        ] {
            assert_eq!(bytes(&text.into()), expected, "{text}");
        }
    }
}
