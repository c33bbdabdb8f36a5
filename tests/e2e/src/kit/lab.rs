//! Drives `tests/lab/lab`, which is the only way from here to a cluster.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::command::run;

/// One way to boot the lab. Scenarios of the same variant share a boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {
    pub name: &'static str,
    pub memory_mib: u64,
    pub settings: &'static [(&'static str, &'static str)],
}

impl Variant {
    pub const STANDARD: Self = Self {
        name: "standard",
        memory_mib: 12288,
        settings: &[],
    };
    /// Small enough to run out of real memory in seconds.
    pub const SMALL: Self = Self::small("small", &[]);
    /// The kubelet evicts well before the kernel would kill.
    pub const EARLY_EVICTION: Self = Self::small(
        "early-eviction",
        &[(
            "LAB_KUBELET_CONFIG",
            "evictionHard: {memory.available: 700Mi}",
        )],
    );
    pub const V1_33: Self = Self::small("1.33", &[("LAB_K8S", "1.33.4")]);
    pub const V1_32: Self = Self::small("1.32", &[("LAB_K8S", "1.32.3")]);
    /// Also without PSI, and with `singleProcessOOMKill`.
    pub const CGROUPFS: Self = Self {
        name: "cgroupfs",
        settings: &[
            ("LAB_CGROUP_DRIVER", "cgroupfs"),
            ("LAB_KERNEL_ARGS", "psi=0"),
            ("LAB_KUBELET_CONFIG", "singleProcessOOMKill: true"),
        ],
        ..Self::STANDARD
    };
    pub const MEMORY_QOS: Self = Self {
        name: "memory-qos",
        settings: &[(
            "LAB_KUBELET_CONFIG",
            "featureGates: {MemoryQoS: true}\nmemoryThrottlingFactor: 0.9",
        )],
        ..Self::STANDARD
    };
    /// Only a container whose request is below its limit gets swap, so one boot serves both.
    pub const V1_33_WITH_SWAP: Self = Self {
        name: "1.33-swap",
        settings: &[
            Self::V1_33.settings[0],
            ("LAB_SWAP_MIB", "1024"),
            (
                "LAB_KUBELET_CONFIG",
                "failSwapOn: false\nmemorySwap: {swapBehavior: LimitedSwap}",
            ),
        ],
        ..Self::STANDARD
    };
    pub const RESTART_RULES: Self = Self::small(
        "restart-rules",
        &[
            ("LAB_API_GATES", "ContainerRestartRules=true"),
            (
                "LAB_KUBELET_CONFIG",
                "featureGates: {ContainerRestartRules: true}",
            ),
        ],
    );
    /// Debian 13's kernel is built without the v1 memory controller.
    pub const CGROUP_V1: Self = Self::small(
        "cgroup-v1",
        &[
            ("LAB_DEBIAN", "bookworm"),
            ("LAB_KERNEL_ARGS", "systemd.unified_cgroup_hierarchy=0"),
        ],
    );

    const fn small(name: &'static str, settings: &'static [(&'static str, &'static str)]) -> Self {
        Self {
            name,
            memory_mib: 4096,
            settings,
        }
    }
}

/// Whether a run may take over a lab, or leave one behind.
#[derive(Clone, Copy, Default)]
pub struct Lifetime {
    pub reuse: bool,
    pub keep: bool,
}

/// A running lab. Dropping it takes it down, unless it is to be kept.
pub struct Lab {
    pub variant: Variant,
    keep: bool,
}

pub fn repository() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package
        .ancestors()
        .nth(2)
        .expect("the package is in tests/e2e")
}

impl Lab {
    pub fn start(variant: Variant, lifetime: Lifetime, progress: &dyn Fn(&str)) -> Result<Self> {
        let mut lab = Self {
            variant,
            keep: false,
        };
        if !(lifetime.reuse && lab.run(&["matches"]).is_ok()) {
            // A first start downloads Kubernetes and builds the node's file system.
            run(&mut lab.command(&["up"]), "", 1800, progress)?;
            if let Ok(failures) = std::fs::read_to_string(lab.file("failed-boots.log")) {
                eprint!("{failures}");
            }
        }
        lab.keep = lifetime.keep;
        Ok(lab)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(repository().join("tests/lab/lab"));
        command.args(args).current_dir(repository());
        command.env("LAB_MEMORY_MIB", self.variant.memory_mib.to_string());
        command.envs(self.variant.settings.iter().copied());
        // Helm lets these override the kubeconfig that the lab gives it.
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("HELM_") {
                command.env_remove(name);
            }
        }
        command
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.feed(args, "")
    }

    pub fn feed(&self, args: &[&str], input: &str) -> Result<String> {
        run(&mut self.command(args), input, 240, &|_| ())
    }

    /// Runs a shell command as root on the node.
    pub fn ssh(&self, script: &str) -> Result<String> {
        Ok(self.run(&["ssh", script])?.trim().to_owned())
    }

    /// A file of the running lab, such as `audit.log`.
    pub fn file(&self, name: &str) -> PathBuf {
        let dir = std::env::var_os("LAB_DIR").filter(|dir| !dir.is_empty());
        PathBuf::from(dir.unwrap_or("/var/tmp/k8s-lab".into()))
            .join("run")
            .join(name)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.keep {
            return;
        }
        // In a group of its own, so that a second Ctrl-C cannot cut it short.
        let status = self.command(&["down"]).process_group(0).status();
        if !status.is_ok_and(|status| status.success()) {
            eprintln!("the lab may still be up: run `tests/lab/lab down`");
        }
    }
}
