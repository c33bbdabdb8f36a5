//! The run's clock, and waits on it.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::background::ensure_not_interrupted;

/// Seconds since the run began.
pub type Time = f64;

/// Conditions mostly read the local record, so polling them costs the lab nothing.
const POLL: Duration = Duration::from_millis(40);

pub fn now() -> Time {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

/// Polls until `check` yields a value or an error.
pub fn wait_for<T>(
    what: &str,
    seconds: u32,
    mut check: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = now() + f64::from(seconds);
    loop {
        ensure_not_interrupted()?;
        if let Some(value) = check()? {
            return Ok(value);
        }
        ensure!(now() < deadline, "waited {seconds} s in vain for {what}");
        std::thread::sleep(POLL);
    }
}

pub fn wait_until(what: &str, seconds: u32, mut check: impl FnMut() -> bool) -> Result<()> {
    wait_for(what, seconds, || Ok(check().then_some(())))
}

/// Like [`wait_for`], but slowly, for a check that costs the lab something. Errors are retried.
pub fn retry<T>(what: &str, seconds: u32, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = now() + f64::from(seconds);
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if now() >= deadline => {
                return Err(error.context(format!("waited {seconds} s in vain for {what}")));
            }
            Err(_) => observe_for(1)?,
        }
    }
}

/// Lets time pass, to show that something does not happen.
pub fn observe_for(seconds: u32) -> Result<()> {
    let end = now() + f64::from(seconds);
    wait_until("time to pass", seconds + 60, || now() >= end)
}
