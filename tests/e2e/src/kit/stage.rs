//! Keeps scenarios that share the node from starving each other of its two emulated CPUs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, ensure};

use super::clock::wait_until;

pub struct Stage {
    /// Scenarios whose first pods are still starting, which keeps the kubelet busy.
    arriving: AtomicUsize,
    /// Scenarios that have not ended.
    playing: AtomicUsize,
    taken: AtomicBool,
    pods: AtomicUsize,
    most_pods: usize,
}

/// The right to burst, until dropped.
#[must_use]
pub struct Turn<'a>(&'a Stage);

impl Stage {
    pub fn new(scenarios: usize, most_pods: usize) -> Self {
        Self {
            arriving: scenarios.into(),
            playing: scenarios.into(),
            taken: false.into(),
            pods: 0.into(),
            most_pods,
        }
    }

    /// Counts a pod against the most that the scenarios may have between them.
    pub fn admit_pod(&self) -> Result<()> {
        let (before, most) = (self.pods.fetch_add(1, SeqCst), self.most_pods);
        ensure!(before < most, "the wave has more than {most} pods");
        Ok(())
    }

    /// Each scenario calls this once.
    pub fn arrive(&self) {
        self.arriving.fetch_sub(1, SeqCst);
    }

    pub fn wait_for_everyone(&self) -> Result<()> {
        wait_until("the other scenarios' pods", 400, || {
            self.arriving.load(SeqCst) == 0
        })
    }

    /// Waits for the others to end too: deleting a pod would delay their resizes.
    pub fn leave(&self) -> Result<()> {
        self.playing.fetch_sub(1, SeqCst);
        wait_until("the other scenarios to end", 1800, || {
            self.playing.load(SeqCst) == 0
        })
    }

    pub fn turn(&self) -> Result<Turn<'_>> {
        wait_until("a turn to burst", 900, || !self.taken.swap(true, SeqCst))?;
        Ok(Turn(self))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.taken.store(false, SeqCst);
    }
}
