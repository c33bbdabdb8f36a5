//! Counts the agent's requests at the API server, without taking the agent's word for them.
//!
//! The audit log holds writes only, but priority and fairness counts every request by flow schema.

use anyhow::{Result, ensure};
use memlift_e2e::kit::clock::now;
use serde_json::json;

use crate::results::Calls;
use crate::site::{Owned, Site};

/// The first that matches takes a request.
const KINDS: [(&str, &[&str]); 3] = [
    ("watch", &["watch"]),
    ("read", &["get", "list"]),
    ("write", &["*"]),
];

pub struct Counter {
    _schemas: Vec<Owned>,
}

impl Counter {
    /// Must come before the agent starts, whose first watches prove that counting works.
    pub fn start(site: &Site) -> Result<Self> {
        let schema = |(rank, (kind, verbs)): (usize, (&str, &[&str]))| {
            let schema = json!({
                "metadata": {"name": format!("{}-{kind}", site.namespace)},
                "spec": {
                    // The level that service accounts have anyway.
                    "priorityLevelConfiguration": {"name": "workload-low"},
                    "matchingPrecedence": 5000 + rank,
                    "rules": [{
                        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "memlift", "name": "*"}}],
                        "resourceRules": [{"verbs": verbs, "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}],
                        "nonResourceRules": [{"verbs": verbs, "nonResourceURLs": ["*"]}],
                    }],
                },
            });
            Owned::create(
                &site.api,
                "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas",
                &schema,
            )
        };
        Ok(Self {
            _schemas: KINDS
                .into_iter()
                .enumerate()
                .map(schema)
                .collect::<Result<_>>()?,
        })
    }

    /// The totals so far.
    pub fn read(&self, site: &Site) -> Result<Calls> {
        let metrics = site.get_text("/metrics")?;
        let [watches, reads, writes] =
            KINDS.map(|(kind, _)| dispatched(&metrics, &format!("{}-{kind}", site.namespace)));
        ensure!(
            watches > 0.0,
            "the API server has not counted the agent's watches, so its counts prove nothing"
        );
        Ok(Calls {
            seconds: now(),
            watches,
            reads,
            writes,
        })
    }

    pub fn since(&self, site: &Site, before: Calls) -> Result<Calls> {
        let after = self.read(site)?;
        Ok(Calls {
            seconds: after.seconds - before.seconds,
            watches: after.watches - before.watches,
            reads: after.reads - before.reads,
            writes: after.writes - before.writes,
        })
    }
}

fn dispatched(metrics: &str, schema: &str) -> f64 {
    let label = format!("flow_schema=\"{schema}\"");
    metrics
        .lines()
        .filter(|line| {
            line.starts_with("apiserver_flowcontrol_dispatched_requests_total{")
                && line.contains(&label)
        })
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .fold(0.0, |sum, count| sum + count)
}
