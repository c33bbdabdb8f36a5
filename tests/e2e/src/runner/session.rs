//! Gives each wave the lab and the install that it needs, and keeps both for the next.

use anyhow::{Context as _, Result};

use super::{Verdict, history, wave};
use crate::kit::agent::Agent;
use crate::kit::background::ensure_not_interrupted;
use crate::kit::clock::now;
use crate::kit::cluster::{Cluster, TEST_IMAGE};
use crate::kit::context::LABEL;
use crate::kit::lab::{Lifetime, Variant};
use crate::plan::Wave;

pub struct Session {
    lifetime: Lifetime,
    cluster: Option<Cluster>,
    /// The chart values of the release on that cluster.
    installed: Option<&'static [&'static str]>,
    /// A lab that did not come up, and why. Its other waves fail without another try.
    broken: Option<(Variant, String)>,
}

impl Session {
    pub fn new(lifetime: Lifetime) -> Self {
        Self {
            lifetime,
            cluster: None,
            installed: None,
            broken: None,
        }
    }

    /// Returns a verdict for each of the wave's scenarios, in order.
    pub fn run(&mut self, wave: &Wave) -> Vec<Verdict> {
        let began = now();
        let cluster = match self.prepare(wave) {
            Ok(cluster) => cluster,
            Err(error) => {
                self.cluster = None;
                return vec![Err(format!("not run: {error:#}")); wave.scenarios.len()];
            }
        };
        let prepared = now();
        let outcomes = wave::run(wave, cluster);
        if let Err(error) = history::save_log(cluster) {
            eprintln!("cannot save the agent's log: {error:#}");
        }
        eprintln!(
            "\n  wave {}: {:.0} s, after {:.0} s to boot and install",
            wave.path(),
            now() - prepared,
            prepared - began
        );
        for outcome in &outcomes {
            eprintln!("    {}", outcome.summary);
        }
        // The next wave must not inherit a fault or a pod, so it gets a new lab.
        if outcomes.iter().any(|outcome| !outcome.cleaned_up) {
            self.cluster = None;
        }
        outcomes.into_iter().map(|it| it.verdict).collect()
    }

    fn prepare(&mut self, wave: &Wave) -> Result<&Cluster> {
        ensure_not_interrupted()?;
        self.cluster.take_if(|it| it.lab.variant != wave.variant);
        let cluster = match self.cluster.take() {
            Some(cluster) => cluster,
            None => self.boot(wave.variant)?,
        };
        let cluster = &*self.cluster.insert(cluster);
        let agent = Agent(cluster);
        if self.installed != Some(wave.values) || agent.pod().is_err() {
            agent.install(wave.values).context("installing the chart")?;
            self.installed = Some(wave.values);
        } else if agent.restarts()? > 0 {
            // The kubelet would make the next restart wait, and no scenario should inherit that.
            agent.replace_pod()?;
        }
        agent.wait_until_ready()?;
        Ok(cluster)
    }

    fn boot(&mut self, variant: Variant) -> Result<Cluster> {
        if let Some((_, why)) = self.broken.as_ref().filter(|(it, _)| *it == variant) {
            anyhow::bail!("{why}");
        }
        self.installed = None;
        let cluster = Cluster::start(variant, self.lifetime, TEST_IMAGE, &|_| ())
            .with_context(|| format!("booting the lab {}", variant.name))
            .inspect_err(|error| self.broken = Some((variant, format!("{error:#}"))))?;
        if self.lifetime.reuse {
            let sweep = ["kubectl", "delete", "pods", "-A", "--selector", LABEL];
            cluster.lab.run(&sweep)?;
        }
        Ok(cluster)
    }
}
