//! Draws a scenario from a seed.

mod details;

use std::time::Duration;

use memlift_api::{LowerAfter, Switch};
use memlift_invariants::Ceiling;
use memlift_policy::{ContainerKind, KillScope};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::incident::{ApiFault, Incident};
use crate::scenario::{Cluster, ContainerPlan, Driver, Enrolment, PodPlan, Psi, Scenario};
use crate::units::{GIB, MIB, millis, secs, whole_pages};
use crate::workload::{AfterKill, Files, Workload};

/// Bursts and incidents begin before this. The rest of a history is for settling.
const BUSY: Duration = secs(120);
const LENGTH: Duration = secs(400);
const MOST_CONTAINERS: usize = 250;
/// Details have dice of their own, so that a new one leaves a seed its pods, workloads and incidents.
const DETAILS_STREAM: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Climate {
    /// Room for every burst, be it in the reserve, a prompt kubelet, and no fault.
    Healthy,
    /// Room, but anything may fail.
    Faulty,
    /// Little or no room, in the books or in fact, and now and then a fault.
    Crowded,
}

impl Climate {
    pub fn of(seed: u64) -> Self {
        match seed % 5 {
            0 => Self::Healthy,
            1 | 2 => Self::Faulty,
            _ => Self::Crowded,
        }
    }
}

pub fn generate(seed: u64) -> Scenario {
    let mut draw = Draw {
        rng: SmallRng::seed_from_u64(seed),
        climate: Climate::of(seed),
    };
    // The periods share no factor with the climates', so every climate gets every size.
    let containers = match seed {
        _ if seed % 199 == 198 => MOST_CONTAINERS,
        _ if seed % 23 == 22 => draw.rng.random_range(10..=40),
        _ => draw.rng.random_range(1..=5),
    };
    let mut scenario = Scenario::new(LENGTH, draw.pods(containers));
    scenario.seed = seed;
    scenario.cluster = draw.cluster();
    draw.size_node(&mut scenario);
    let incidents = match draw.climate {
        Climate::Healthy => 0,
        Climate::Faulty => draw.rng.random_range(1..=6),
        Climate::Crowded => draw.rng.random_range(0..=2),
    };
    for _ in 0..incidents {
        draw.add_incident(&mut scenario);
    }
    draw.rng = SmallRng::seed_from_u64(seed ^ DETAILS_STREAM);
    draw.add_details(&mut scenario);
    scenario
}

struct Draw {
    rng: SmallRng,
    climate: Climate,
}

impl Draw {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())].clone()
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// A chance that a healthy node never takes.
    fn mishap(&mut self, probability: f64) -> bool {
        self.climate != Climate::Healthy && self.chance(probability)
    }

    fn percent_of(&mut self, size: u64, least: u64, most: u64) -> u64 {
        whole_pages(size / 100 * self.rng.random_range(least..=most))
    }

    fn span(&mut self, least: Duration, most: Duration) -> Duration {
        self.rng.random_range(least..=most)
    }

    fn cluster(&mut self) -> Cluster {
        let mut cluster = Cluster {
            version: self.pick(&[33, 34, 34, 34, 35]),
            driver: self.pick(&[Driver::Systemd, Driver::Systemd, Driver::Cgroupfs]),
            psi: self.pick(&[Psi::On, Psi::On, Psi::Off]),
            kubelet_delay: millis(200)..=millis(1200),
            ..Cluster::default()
        };
        if self.chance(0.2) {
            cluster.kill_scope = KillScope::Process;
        }
        if self.mishap(0.4) {
            cluster.kubelet_delay = millis(200)..=secs(self.pick(&[3, 5, 12, 30]));
        }
        if self.mishap(0.3) {
            cluster.small_pod_chance = 0.5;
        }
        if self.mishap(0.1) {
            cluster.start_delay = Duration::ZERO..=millis(5);
        }
        if self.mishap(0.1) {
            cluster.installed_at = self.span(secs(1), secs(60));
        }
        if self.chance(0.1) {
            cluster.cap = Some(self.pick(&[GIB, 5 * GIB]));
        }
        cluster
    }

    fn size_node(&mut self, scenario: &mut Scenario) {
        let limits = || {
            scenario
                .pods
                .iter()
                .flat_map(|pod| &pod.containers)
                .map(|it| it.spec.limit)
        };
        let (sum, largest) = (limits().sum::<u64>(), limits().max().unwrap_or_default());
        if self.mishap(0.1) {
            scenario.cluster.quota = Some(sum + self.pick(&[0, 50 * MIB, 300 * MIB, GIB]));
        }
        if self.mishap(0.1) {
            scenario.cluster.limit_range = Some(self.percent_of(largest, 101, 250));
        }
        if self.climate != Climate::Crowded {
            let room = 12 * sum + 8 * GIB;
            if self.chance(0.2) {
                scenario.cluster.reserve = room;
            }
            scenario.cluster.allocatable = scenario.requested() + (room - scenario.cluster.reserve);
            return;
        }
        if self.chance(0.4) {
            scenario.cluster.reserve = self.pick(&[256 * MIB, GIB, 2 * GIB]);
        }
        let room = self.pick(&[0, 0, 20 * MIB, 300 * MIB, GIB, sum]);
        scenario.cluster.allocatable = scenario.requested() + room;
    }

    fn pods(&mut self, mut containers: usize) -> Vec<PodPlan> {
        let mut pods = Vec::new();
        while containers > 0 {
            let count = self.pick(&[1, 1, 1, 2, 2, 3]).min(containers);
            containers -= count;
            pods.push(self.pod(count));
        }
        pods
    }

    fn pod(&mut self, count: usize) -> PodPlan {
        let mut pod = PodPlan::new((0..count).map(|_| self.container()).collect());
        if count > 1 {
            pod.containers[0].kind = self.pick(&[
                ContainerKind::App,
                ContainerKind::Sidecar,
                ContainerKind::Init,
            ]);
        }
        if let ContainerPlan {
            kind: ContainerKind::Init,
            spec,
            workload,
            probe_tolerance,
            ..
        } = &mut pod.containers[0]
        {
            let pinned = self.percent_of(spec.limit, 50, 98);
            *workload = Workload::steady(pinned).then(secs(8), 0, MIB);
            *probe_tolerance = None;
        }
        if self.chance(0.2) {
            pod.arrives = self.span(secs(1), secs(60));
        }
        if self.chance(0.15) {
            use Enrolment::{CriticalPriority, ExcludedNamespace, NotOptedIn, RestartsOnResize};
            pod.enrolment = self.pick(&[
                NotOptedIn,
                NotOptedIn,
                ExcludedNamespace,
                CriticalPriority,
                RestartsOnResize,
            ]);
        } else if self.mishap(0.04) {
            pod.enrolment = Enrolment::Infeasible;
        }
        pod.ceiling = match self.pick(&[0.0, 1.0, 1.5, 2.0, 2.0, 4.0, 8.0, 8.0]) {
            0.0 => Ceiling::Bytes(5 * GIB),
            factor => Ceiling::Times(factor),
        };
        if self.chance(0.1) {
            pod.brake = Switch::Off;
        }
        if self.mishap(0.3) {
            pod.hold = secs(self.pick(&[2, 5, 30]));
        }
        pod.lower_after = match self.pick(&[0, 10, 10, 20, 20, 70]) {
            0 => LowerAfter::Never,
            quiet => LowerAfter::Quiet(secs(quiet)),
        };
        pod
    }

    fn container(&mut self) -> ContainerPlan {
        let limit = match self.pick(&[0, 64, 128, 256, 256, 256, 320, 512, 512, 1024]) {
            0 => self.pick(&[500_000_000, 1_500_000_000, 1_288_490_189, 4 * GIB]),
            mebibytes => mebibytes * MIB,
        };
        let mut container = ContainerPlan::new(limit, self.workload(limit));
        if self.chance(0.4) {
            container.spec.request = limit / self.pick(&[2, 4]);
        }
        if self.chance(0.25) {
            container.probe_tolerance = Some(secs(self.pick(&[5, 5, 21])));
        } else if self.mishap(0.05) {
            container.probe_tolerance = Some(secs(self.pick(&[1, 3])));
        } else if self.mishap(0.03) {
            container.foreign_high = Some(limit / MIB * 19 / 20 * MIB);
        }
        container
    }

    fn workload(&mut self, limit: u64) -> Workload {
        let idle = self.percent_of(limit, 5, 60);
        let mut workload = match self.rng.random_range(0..10) {
            0 => Workload::steady(self.percent_of(limit, 70, 99)),
            1 => Workload::starting(self.peak(limit), self.rate()).then(secs(70), idle, GIB),
            2 => Workload::steady(idle).then(self.span(secs(5), secs(60)), 12 * limit, limit / 20),
            _ => self.bursts(limit, idle),
        };
        workload.threads = self.pick(&[1, 1, 1, 4, 16]);
        workload.after_kill = self.pick(&[AfterKill::MoveOn, AfterKill::MoveOn, AfterKill::Retry]);
        workload.files = match self.rng.random_range(0..10) {
            0 | 1 => Files::Stream(self.pick(&[5 * MIB, 200 * MIB])),
            2 => Files::Rescan(100 * MIB),
            3 => Files::WorkingSet(self.percent_of(limit, 10, 80)),
            _ => Files::None,
        };
        workload
    }

    fn bursts(&mut self, limit: u64, idle: u64) -> Workload {
        let mut workload = Workload::steady(idle);
        // Round times make neighbours burst together.
        let mut at = if self.chance(0.3) {
            secs(20)
        } else {
            self.span(secs(3), secs(60))
        };
        for _ in 0..self.rng.random_range(1..=3) {
            let end = at + self.span(secs(1), secs(25));
            workload = workload
                .then(at, self.peak(limit), self.rate())
                .then(end, idle, GIB);
            at = end + self.span(secs(1), secs(35));
            if at > BUSY {
                break;
            }
        }
        workload
    }

    fn peak(&mut self, limit: u64) -> u64 {
        let (least, most) = self.pick(&[(80, 99), (101, 190), (101, 190), (200, 700)]);
        self.percent_of(limit, least, most)
    }

    fn rate(&mut self) -> u64 {
        self.pick(&[20 * MIB, 50 * MIB, 300 * MIB, GIB, 2 * GIB])
    }

    /// Faults matter most around a burst, and around the lowering that follows it.
    fn moment_for(&mut self, pod: &PodPlan, container: usize) -> Duration {
        let phase = self
            .pick(&pod.containers[container].workload.phases)
            .at
            .max(pod.arrives);
        match (self.rng.random_range(0..5), pod.lower_after) {
            (0, _) => self.span(secs(1), BUSY),
            (1, LowerAfter::Quiet(quiet)) => phase + quiet + self.span(Duration::ZERO, secs(8)),
            (2, _) => phase.saturating_sub(self.span(Duration::ZERO, secs(3))),
            _ => phase + self.span(Duration::ZERO, secs(3)),
        }
    }

    fn add_incident(&mut self, scenario: &mut Scenario) {
        let pod = self.rng.random_range(0..scenario.pods.len());
        let plan = scenario.pods[pod].clone();
        let container = self.rng.random_range(0..plan.containers.len());
        let at = self.moment_for(&plan, container);
        let longest = self.pick(&[secs(2), secs(15), secs(90)]);
        let span = self.span(millis(100), longest);
        let spec = plan.containers[container].spec;
        let resizable = plan.containers[container].kind.is_long_running() && at > plan.arrives;
        let incident = match self.rng.random_range(0..22) {
            0 | 1 => Incident::AgentKilled(span),
            2 => Incident::AgentStopped(span),
            3 => Incident::AgentShutDown(span),
            4 => Incident::AgentAndKeeperKilled(self.span(millis(100), secs(10)), span),
            5 => Incident::Api(ApiFault::Down, span),
            6 => Incident::Api(ApiFault::Frozen, span),
            7 | 8 => Incident::Api(ApiFault::Flaky, span),
            9 => Incident::Api(ApiFault::DeniesResizes, span),
            10 => Incident::WatchDead(span),
            11 | 12 => Incident::KubeletStopped(span),
            13 => Incident::DiskPressure(span),
            14 => self.pick(&[
                Incident::DaemonReload,
                Incident::WriteBack,
                Incident::ResizeCpu { pod },
            ]),
            15 => Incident::OptOut { pod },
            16 => {
                let arrives = at + self.span(millis(1), secs(2));
                scenario.pods.push(PodPlan {
                    arrives,
                    succeeds: Some(pod),
                    ..plan
                });
                Incident::Delete { pod }
            }
            17..=19 if self.climate == Climate::Crowded => {
                let size = self.percent_of(scenario.cluster.allocatable, 10, 80);
                Incident::Hog(size + scenario.cluster.slack, span)
            }
            17..=19 if resizable => {
                let added = self.pick(&[0, 100 * MIB, spec.limit]);
                let (request, limit) = (Some(spec.request + added), Some(spec.limit + added));
                let (request, limit) = self.pick(&[
                    (request, limit),
                    (request, limit),
                    (request, None),
                    (None, limit),
                ]);
                Incident::Resize {
                    pod,
                    container,
                    request,
                    limit,
                }
            }
            _ => Incident::Sigkill { pod, container },
        };
        scenario.incidents.push((at, incident));
    }
}
