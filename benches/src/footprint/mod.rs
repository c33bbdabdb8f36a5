//! Footprint: what one agent process costs while idle, and over a soak.

pub mod calls;
pub mod scale;
mod usage;

use anyhow::{Context, Result};
use memlift_e2e::kit::clock::{Time, now, observe_for};

use crate::journal::Journal;
use crate::results::{Arm, Calls, Idle};
use crate::site::Site;
use crate::site::pods::{Memory, PodPlan};
use calls::Counter;

const SOAK: &str = "soak";
pub const SOAK_SECONDS: f64 = 1800.0;

/// Begins with the agent, and lasts through whatever else the run does.
pub struct Soak {
    counter: Counter,
    began: Time,
    calls: Option<Calls>,
    earlier_bursts: usize,
    /// Of the agent, the keeper and the kubelet.
    pids: [String; 3],
}

fn protected(name: String) -> PodPlan {
    PodPlan {
        name,
        containers: vec![(Memory::exactly(256), Some(512))],
    }
}

fn bursts(journal: &Journal) -> usize {
    journal
        .results
        .bursts
        .iter()
        .filter(|burst| burst.arm == Arm::Memlift)
        .count()
}

impl Soak {
    pub fn begin(site: &Site, journal: &mut Journal, counter: Counter) -> Result<Self> {
        let pid = |pattern: &str| {
            let found = site
                .lab()?
                .ssh(&format!("pgrep -n -f '^([^ ]*/)?{pattern}( |$)'"));
            found.with_context(|| format!("no process `{pattern}` runs on the node"))
        };
        let pids = [
            pid("memlift agent")?,
            pid("memlift keeper")?,
            pid("kubelet")?,
        ];
        let began = now();
        site.conductor.order("follow", SOAK, &pids[0])?;
        let calls = journal.tolerate(counter.read(site))?;
        Ok(Self {
            counter,
            began,
            calls,
            earlier_bursts: bursts(journal),
            pids,
        })
    }

    pub fn measure_idle(&self, site: &Site, journal: &mut Journal, smoke: bool) -> Result<()> {
        let (counts, settle, window): (&[usize], _, _) = if smoke {
            (&[0, 2], 1, 3)
        } else {
            (&[0, 10, 20], 10, 60)
        };
        let mut pods = Vec::new();
        let mut measure = || {
            for &count in counts {
                journal.say(&format!("{count} protected pods, idle for {window} s"));
                let running = pods.len();
                pods.extend((running..count).map(|index| protected(format!("idle-{index}"))));
                site.start(&pods[running..])?;
                observe_for(settle)?;
                let calls = self.counter.read(site).ok();
                let before = self.pids.each_ref().map(|pid| usage::read(site, pid));
                observe_for(window)?;
                let mut costs = Vec::new();
                for (pid, before) in self.pids.iter().zip(before) {
                    costs.push(usage::since(site, pid, before?)?);
                }
                let calls = calls
                    .map(|before| self.counter.since(site, before))
                    .transpose()?;
                let idle = Idle {
                    pods: count,
                    agent: costs[0],
                    keeper: costs[1],
                    kubelet: costs[2],
                    calls,
                };
                journal.record(|results| results.idle.push(idle))?;
            }
            Ok(())
        };
        let outcome: Result<()> = measure();
        outcome.and(site.remove(&pods))
    }

    /// Has pods come and go until the soak is long enough.
    pub fn fill(&self, site: &Site, journal: &mut Journal, smoke: bool) -> Result<()> {
        // Past the sample that completes it.
        let end = if smoke {
            now() + 1.0
        } else {
            self.began + SOAK_SECONDS + 10.0
        };
        for round in (0..).take_while(|_| now() < end) {
            journal.show(&format!(
                "pods come and go for another {:.0} s",
                end - now()
            ));
            let pods: Vec<_> = (0..if smoke { 1 } else { 4 })
                .map(|index| protected(format!("churn-{round}-{index}")))
                .collect();
            journal.tolerate(site.start(&pods))?;
            journal.tolerate(site.remove(&pods))?;
            self.record(site, journal)?;
        }
        Ok(())
    }

    pub fn record(&self, site: &Site, journal: &mut Journal) -> Result<()> {
        let points = site
            .conductor
            .lines(SOAK, self.began)
            .iter()
            .map_while(usage::parse)
            .collect();
        let calls = self
            .calls
            .and_then(|before| self.counter.since(site, before).ok());
        let bursts = bursts(journal) - self.earlier_bursts;
        journal.record(|results| {
            results.soak = points;
            results.soak_calls = calls.map(|calls| Calls { bursts, ..calls });
        })
    }
}
