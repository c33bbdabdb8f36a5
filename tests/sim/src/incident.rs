//! Faults, and what people and other programs do to the cluster.

use std::time::Duration;

use memlift_api::BASELINE_KEY;
use memlift_invariants::Writer;
use memlift_policy::Owner;

use crate::agenda::Event;
use crate::pod::{Slot, Target};
use crate::record::Death;
use crate::units::secs;
use crate::view::ENABLED_KEY;
use crate::world::World;

/// How long the control plane waits for a silent kubelet.
const NODE_GRACE: Duration = secs(40);

/// A `Duration` says how long it lasts. Pods and containers go by their index in the scenario.
#[derive(Clone, Debug, PartialEq)]
pub enum Incident {
    AgentKilled(Duration),
    /// SIGSTOP, then SIGCONT.
    AgentStopped(Duration),
    /// SIGTERM, as in an upgrade.
    AgentShutDown(Duration),
    /// The keeper is back after the first span, the agent after the second.
    AgentAndKeeperKilled(Duration, Duration),
    /// No mark can be set, so every write fails. Releases still work.
    WritesFail(Duration),
    /// No cgroup's counters can be read.
    ReadsFail(Duration),
    /// Nor can the node's free memory.
    NodeReadsFail(Duration),
    Api(ApiFault, Duration),
    /// The agent's watch delivers nothing, and reports no error until the end.
    WatchDead(Duration),
    KubeletStopped(Duration),
    /// The kubelet defers every resize.
    DiskPressure(Duration),
    /// systemd sets every `memory.high` back to `max`.
    DaemonReload,
    /// It writes every `memory.max` that it knows as well, as for an update of cpusets.
    WriteBack,
    /// Someone writes this `memory.max` for a pod and its only container, and leaves the spec alone.
    Enlarge {
        pod: usize,
        limit: u64,
    },
    /// A process outside all pods takes this much memory.
    Hog(u64, Duration),
    /// Exit code 137, with no lack of memory.
    Sigkill {
        pod: usize,
        container: usize,
    },
    /// The kubelet runs the container's `preStop` hook and waits out its grace period, then kills it.
    Stop {
        pod: usize,
        container: usize,
        takes: Duration,
    },
    Delete {
        pod: usize,
    },
    /// A deletion that waits for the containers' `preStop` hooks.
    Terminate {
        pod: usize,
        takes: Duration,
    },
    OptOut {
        pod: usize,
    },
    /// Someone else sets these fields.
    Resize {
        pod: usize,
        container: usize,
        request: Option<u64>,
        limit: Option<u64>,
    },
    /// Someone else changes the pod's CPU.
    ResizeCpu {
        pod: usize,
    },
    /// Someone else writes the baseline annotation.
    Forge {
        pod: usize,
        baseline: String,
    },
    /// A write to `memory.max` by someone who is neither the kubelet nor memlift.
    WriteMax {
        pod: usize,
        container: usize,
        max: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiFault {
    /// Calls fail at once, the kubelet's too.
    Down,
    /// Calls hang, the kubelet's too.
    Frozen,
    /// Some calls get 429, some are slow, and some take effect but lose their reply.
    Flaky,
    /// Admission denies every resize.
    DeniesResizes,
}

impl World<'_> {
    pub(crate) fn suffer(&mut self, incident: &Incident) {
        self.note(None, || format!("{incident:?}"));
        let now = self.now;
        match *incident {
            Incident::AgentKilled(span) => self.kill_agent(span),
            Incident::AgentStopped(span) => self.stop_agent(span),
            Incident::AgentShutDown(span) => self.shut_agent_down(span),
            Incident::AgentAndKeeperKilled(keeper, agent) => {
                self.kill_keeper(keeper);
                self.kill_agent(agent);
            }
            Incident::WritesFail(span) => self.agent.writes_fail_until = now + span,
            Incident::ReadsFail(span) => self.agent.reads_fail_until = now + span,
            Incident::NodeReadsFail(span) => self.agent.node_reads_fail_until = now + span,
            Incident::Api(fault, span) => self.break_api(fault, span),
            Incident::WatchDead(span) => self.break_watch(span),
            Incident::KubeletStopped(span) => {
                self.kubelet.stopped_until = self.kubelet.stopped_until.max(now + span);
                if span > NODE_GRACE {
                    self.after(NODE_GRACE, Event::NodeStatus);
                }
            }
            Incident::DiskPressure(span) => self.kubelet.defers_until = now + span,
            Incident::DaemonReload => {
                for pod in 0..self.pods.len() {
                    self.targets_of(pod)
                        .for_each(|target| self.reset_high(target));
                }
            }
            Incident::WriteBack => (0..self.pods.len()).for_each(|pod| self.write_back(pod)),
            Incident::Hog(size, span) => {
                self.hogged += size;
                self.after(span, Event::HogEnds(size));
                self.relieve_node();
            }
            Incident::Sigkill { pod, container } => {
                self.end_run(Slot { pod, container }, Some(Death::Sigkill))
            }
            Incident::Stop {
                pod,
                container,
                takes,
            } => self.stop(Slot { pod, container }, takes),
            Incident::Terminate { pod, takes } => self.terminate(pod, takes),
            Incident::Delete { pod } => self.delete_pod(pod),
            Incident::OptOut { pod } => {
                self.pods[pod]
                    .object
                    .annotations
                    .insert(ENABLED_KEY.into(), "false".into());
                self.pods[pod].opted_out = true;
                self.commit(pod);
            }
            Incident::Resize {
                pod,
                container,
                request,
                limit,
            } => {
                let mut to = self.pods[pod].containers[container].spec;
                to.limit = limit.unwrap_or(to.limit);
                to.request = request.unwrap_or(to.request);
                if self.pods[pod].is_present() && self.validate(Slot { pod, container }, to).is_ok()
                {
                    self.write_spec(Slot { pod, container }, to, Writer::Other);
                    self.commit_spec(pod);
                }
            }
            Incident::Enlarge { pod, limit } => {
                let slot = Slot { pod, container: 0 };
                self.write_max(Target::Pod(pod), limit, Death::WrittenBack);
                self.write_max(Target::Container(slot), limit, Death::WrittenBack);
            }
            Incident::ResizeCpu { pod } => {
                self.pods[pod].cpu_resized = true;
                self.commit_spec(pod);
            }
            Incident::Forge { pod, ref baseline } => {
                let object = &mut self.pods[pod].object;
                object
                    .annotations
                    .insert(BASELINE_KEY.into(), baseline.clone());
                object.baseline_owner = Owner::Other;
                self.commit(pod);
            }
            Incident::WriteMax {
                pod,
                container,
                max,
            } => self.write_max(
                Target::Container(Slot { pod, container }),
                max,
                Death::OwnLimit,
            ),
        }
        self.observe_all();
    }
}
