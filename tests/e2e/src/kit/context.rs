//! What one running scenario owns: a namespace, its pods, its facts and what it must undo.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use memlift_invariants::Observation;
use serde_json::{Value, json};

use super::agent::Agent;
use super::api::status_code;
use super::clock::{Time, now, wait_for};
use super::cluster::Cluster;
use super::expect;
use super::invariants::{self, Declaration};
use super::pod::Pod;
use super::pod_state::{PodState, text};
use super::stage::{Stage, Turn};
use super::workload::Workload;

/// Every pod of a scenario carries this label, so that a reused lab can be swept.
pub const LABEL: &str = "e2e";

type Undo = Box<dyn FnOnce(&Context) -> Result<()>>;

pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub agent: Agent<'a>,
    pub namespace: String,
    /// Set by a scenario that makes the agent or the keeper restart.
    pub expects_crash: Cell<bool>,
    declarations: RefCell<Vec<Declaration>>,
    stage: &'a Stage,
    arrived: Cell<bool>,
    pods: RefCell<Vec<Pod<'a>>>,
    facts: RefCell<Vec<String>>,
    undo: RefCell<Vec<Undo>>,
}

impl<'a> Context<'a> {
    pub fn new(cluster: &'a Cluster, stage: &'a Stage) -> Self {
        Self {
            cluster,
            agent: Agent(cluster),
            namespace: String::new(),
            expects_crash: Cell::default(),
            declarations: RefCell::default(),
            stage,
            arrived: Cell::default(),
            pods: RefCell::default(),
            facts: RefCell::default(),
            undo: RefCell::default(),
        }
    }

    /// Moves into the namespace `name`, or into a new one.
    pub fn enter_namespace(&mut self, name: Option<&str>) -> Result<()> {
        let create =
            |collection: &str, object: Value| match self.cluster.api.create(collection, &object) {
                Err(error) if status_code(&error) == Some(409) => Ok(object),
                other => other,
            };
        let metadata = name.map_or(
            json!({"generateName": "e2e-"}),
            |name| json!({"name": name}),
        );
        let namespace = create("/api/v1/namespaces", json!({"metadata": metadata}))?;
        self.namespace = text(&namespace["metadata"]["name"]).to_owned();
        // Pods are refused until this account exists, and its controller may be slow.
        create(
            &self.collection("serviceaccounts"),
            json!({"metadata": {"name": "default"}}),
        )
        .map(drop)
    }

    /// The path of a core resource, such as `pods`, in the scenario's namespace.
    pub fn collection(&self, resource: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}", self.namespace)
    }

    /// Creates a pod and does not wait for it.
    pub fn create(&self, workload: Workload) -> Result<Pod<'a>> {
        let created = self
            .cluster
            .api
            .create(&self.collection("pods"), &workload.label(LABEL, "true").0)?;
        self.adopt(PodState(Arc::new(created)))
    }

    /// Waits for a pod that something else creates in the scenario's namespace.
    pub fn find(&self, name: &str) -> Result<Pod<'a>> {
        let state = wait_for(&format!("the pod {name} to appear"), 120, || {
            let record = self.cluster.record.lock();
            Ok(record
                .live_pods()
                .find(|pod| pod.namespace() == self.namespace && pod.name() == name)
                .cloned())
        })?;
        self.adopt(state)
    }

    fn adopt(&self, state: PodState) -> Result<Pod<'a>> {
        let pod = Pod::new(self.cluster, state);
        self.pods.borrow_mut().push(pod.clone());
        self.stage.admit_pod()?;
        Ok(pod)
    }

    /// Starts pods together, and returns when they and the other scenarios' pods are up.
    pub fn start<const N: usize>(&self, workloads: [Workload; N]) -> Result<[Pod<'a>; N]> {
        self.start_all(workloads)?
            .try_into()
            .map_err(|_| anyhow!("a pod went missing"))
    }

    pub fn start_all(&self, workloads: impl IntoIterator<Item = Workload>) -> Result<Vec<Pod<'a>>> {
        let pods = workloads
            .into_iter()
            .map(|workload| self.create(workload))
            .collect::<Result<Vec<_>>>()?;
        pods.iter().try_for_each(Pod::wait_until_started)?;
        self.arrive();
        self.stage.wait_for_everyone()?;
        Ok(pods)
    }

    /// Waits until no other scenario is bursting or starting its first pods.
    pub fn turn(&self) -> Result<Turn<'a>> {
        self.arrive();
        self.stage.wait_for_everyone()?;
        self.stage.turn()
    }

    pub fn arrive(&self) {
        if !self.arrived.replace(true) {
            self.stage.arrive();
        }
    }

    /// Adds something measured to the scenario's line.
    pub fn fact(&self, fact: impl Into<String>) {
        self.facts.borrow_mut().push(fact.into());
    }

    pub fn facts(&self) -> String {
        self.facts.borrow().join("; ")
    }

    pub fn pods(&self) -> Vec<Pod<'a>> {
        self.pods.borrow().clone()
    }

    /// Tells the invariant checks what holds for `pod` from now on.
    pub fn declare(&self, pod: &Pod, amend: impl Fn(&mut Observation) + 'static) {
        self.add_declaration(now(), Some(pod), amend);
    }

    /// Tells the invariant checks what has always held for `pod`.
    pub fn declare_always(&self, pod: &Pod, amend: impl Fn(&mut Observation) + 'static) {
        self.add_declaration(0.0, Some(pod), amend);
    }

    /// Tells the invariant checks what holds for every pod from now on.
    pub fn declare_for_all(&self, amend: impl Fn(&mut Observation) + 'static) {
        self.add_declaration(now(), None, amend);
    }

    fn add_declaration(
        &self,
        from: Time,
        pod: Option<&Pod>,
        amend: impl Fn(&mut Observation) + 'static,
    ) {
        let pod_uid = pod.map(|pod| pod.original.uid().to_owned());
        self.declarations.borrow_mut().push(Declaration {
            from,
            pod_uid,
            amend: Box::new(amend),
        });
    }

    /// Waits for each pod to come to rest, and checks its history up to then. A raise may follow
    /// at any moment, so a later end could fall in the middle of one.
    pub fn check_invariants(&self, values: &[&str]) -> Result<()> {
        self.cluster.probe.catch_up()?;
        self.pods().iter().try_for_each(|pod| {
            expect::at_rest(pod)?;
            invariants::check(pod, now(), values, &self.declarations.borrow())
        })
    }

    /// Registers how to undo a fault. It runs in [`Self::mend`], at the latest when the scenario ends.
    pub fn defer(&self, undo: impl FnOnce(&Context) -> Result<()> + 'static) {
        self.undo.borrow_mut().push(Box::new(undo));
    }

    /// Undoes every fault so far, the latest first.
    pub fn mend(&self) -> Result<()> {
        let results: Vec<_> = self
            .undo
            .take()
            .into_iter()
            .rev()
            .map(|undo| undo(self))
            .collect();
        results.into_iter().collect()
    }

    /// A few at a time: when many containers exit at once, containerd times out on their events
    /// and retries for minutes.
    pub fn delete_pods(&self) -> Result<()> {
        let _turn = self.stage.turn()?;
        self.pods.take().chunks(3).try_for_each(|pods| {
            pods.iter().try_for_each(Pod::delete)?;
            pods.iter().try_for_each(Pod::wait_until_gone)
        })
    }
}
