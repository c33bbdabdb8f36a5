//! What an error from the API server means, and how far over its bound a refused raise was.

use memlift_api::Bytes;
use memlift_convert::parse_bytes;
use memlift_policy::Outcome;

pub fn outcome(code: u16, message: String) -> Outcome {
    match code {
        403 => Outcome::Forbidden {
            excess: excess(&message),
            message,
        },
        404 => Outcome::Gone,
        // A webhook that names no code denies with 400.
        400 | 422 => Outcome::Invalid(message),
        _ => Outcome::Failed(format!("{code} {message}")),
    }
}

/// Only a hint: where the wording is not known, the policy halves its step instead.
fn excess(message: &str) -> Option<Bytes> {
    let over_quota = ["requests.memory=", "limits.memory=", "memory="].map(|resource| {
        let amount = |heading: &str| {
            let (_, list) = message.split_once(heading)?;
            let mut entries = list.split(' ').next()?.split(',');
            entries.find_map(|entry| parse_bytes(entry.strip_prefix(resource)?))
        };
        Some(amount("requested: ")? + amount("used: ")? - amount("limited: ")?)
    });
    let over_range = message
        .split("maximum memory usage per ")
        .skip(1)
        .map(|complaint| {
            let (_, bound) = complaint.split_once(" is ")?;
            Some(size_after(bound, " is ")? - size_after(complaint, " is ")?)
        });
    let over_node = message
        .split_once("memory, requested")
        .and_then(|(_, sizes)| {
            Some(size_after(sizes, ": ")? - size_after(sizes, "allocatable: ")?)
        });
    over_quota
        .into_iter()
        .chain(over_range)
        .chain([over_node])
        .flatten()
        .max()
}

fn size_after(text: &str, marker: &str) -> Option<Bytes> {
    parse_bytes(
        text.split_once(marker)?
            .1
            .split([',', ' ', ']', ';'])
            .next()?,
    )
}
