//! `cargo test -p memlift-model -- --nocapture` prints the number of states in each story.

use memlift_model::Act::{App, Release, Resize, Side};
use memlift_model::Brake::{HoldEnded, Lending, Off, Watching};
use memlift_model::Race::{
    AgentOverwritten, Growth, KubeletOverwritten, PodLeftShort, StatusBehind,
};
use memlift_model::{HIGH, LOW, Sabotage, Story, check, refute};

fn holds(story: Story) {
    let states = check(story).unwrap();
    println!("{states} states");
}

fn breaks(property: &'static str, story: Story) {
    let found = refute(story, property).expect("there is a counterexample");
    println!("{found:?}");
}

fn pod() -> Story {
    Story {
        limit: LOW,
        ..Story::default()
    }
}

/// A container with a margin, whose raise is then accepted.
fn raise() -> Story {
    Story {
        before: &[App(Lending(64))],
        acts: &[Resize(HIGH)],
        races: &[KubeletOverwritten],
        ..pod()
    }
}

/// A margin that is lent just as the spec falls.
fn lowering() -> Story {
    Story {
        limit: HIGH,
        before: &[App(Watching)],
        acts: &[App(Lending(64)), Resize(LOW)],
        races: &[KubeletOverwritten, PodLeftShort],
        ..pod()
    }
}

mod with_no_resize {
    use super::*;

    #[test]
    fn a_hold_begins_and_ends_beside_the_keeper_and_a_crash() {
        holds(Story {
            acts: &[App(Lending(64)), App(HoldEnded)],
            loads: [&[0, 288], &[]],
            crashes: 1,
            sweeps: 1,
            ..pod()
        });
    }

    #[test]
    fn files_of_a_killed_container_keep_their_room_in_the_pod() {
        holds(Story {
            before: &[App(Lending(64))],
            acts: &[App(HoldEnded)],
            loads: [&[288], &[56]],
            tmpfs: true,
            crashes: 1,
            sweeps: 1,
            ..pod()
        });
    }

    #[test]
    fn two_margins_are_lent_and_released_beside_the_keeper_and_a_crash() {
        holds(Story {
            acts: &[App(Lending(64)), Side(Lending(64)), Release],
            turns: Some(2),
            crashes: 1,
            sweeps: 1,
            ..pod()
        });
    }

    #[test]
    fn one_hold_ends_as_the_siblings_begins() {
        holds(Story {
            before: &[App(Lending(64))],
            acts: &[Side(Lending(64)), App(HoldEnded)],
            loads: [&[288], &[96]],
            crashes: 1,
            ..pod()
        });
    }

    #[test]
    fn a_margin_moves_under_crun_while_systemd_writes_back() {
        holds(Story {
            acts: &[App(Lending(64)), App(Lending(128)), App(Off)],
            loads: [&[288], &[]],
            crun: true,
            crashes: 1,
            write_backs: 1,
            races: &[Growth, PodLeftShort],
            ..pod()
        });
    }

    #[test]
    fn a_sample_beside_a_worker_takes_no_margin_for_a_limit() {
        holds(Story {
            acts: &[App(Lending(64)), App(Lending(128)), App(Off)],
            samples_beside_jobs: true,
            ..pod()
        });
    }
}

/// In these, each lost write of the kubelet's must be restored.
mod with_the_kubelet {
    use super::*;

    #[test]
    fn a_lost_raise_is_restored_while_systemd_writes_back() {
        holds(Story {
            loads: [&[400], &[]],
            write_backs: 1,
            races: &[KubeletOverwritten, PodLeftShort],
            ..raise()
        });
    }

    #[test]
    fn a_lost_raise_is_restored_after_a_crash() {
        holds(Story {
            loads: [&[400], &[]],
            crashes: 1,
            ..raise()
        });
    }

    #[test]
    fn a_lost_raise_is_restored_under_crun() {
        holds(Story {
            crun: true,
            crashes: 1,
            ..raise()
        });
    }

    #[test]
    fn a_raise_is_smaller_than_the_margin() {
        holds(Story {
            before: &[App(Lending(512))],
            loads: [&[400], &[]],
            crashes: 1,
            races: &[KubeletOverwritten, Growth, PodLeftShort],
            ..raise()
        });
    }

    #[test]
    fn a_raise_comes_as_the_sibling_gets_a_margin() {
        holds(Story {
            acts: &[Side(Lending(64)), Resize(HIGH)],
            loads: [&[400], &[96]],
            races: &[KubeletOverwritten, PodLeftShort],
            ..raise()
        });
    }

    #[test]
    fn a_raise_is_taken_back() {
        holds(Story {
            before: &[App(Watching), Resize(HIGH)],
            acts: &[Resize(LOW)],
            loads: [&[0, 400], &[]],
            races: &[KubeletOverwritten, Growth, PodLeftShort, StatusBehind],
            ..pod()
        });
    }

    #[test]
    fn a_lost_lowering_is_restored() {
        holds(Story {
            loads: [&[0, 400], &[]],
            races: &[KubeletOverwritten, Growth, PodLeftShort],
            ..lowering()
        });
    }

    #[test]
    fn a_lost_lowering_is_restored_under_crun() {
        holds(Story {
            crun: true,
            ..lowering()
        });
    }
}

/// In these, a loss can escape the ledger.
mod with_a_loss_that_the_ledger_misses {
    use super::*;

    fn raise_beside_the_keeper() -> Story {
        Story {
            turns: Some(1),
            sweeps: 1,
            races: &[KubeletOverwritten, AgentOverwritten],
            ..raise()
        }
    }

    #[test]
    fn a_raise_meets_the_keeper_the_kubelet_systemd_and_a_crash() {
        holds(Story {
            crashes: 1,
            write_backs: 1,
            races: &[KubeletOverwritten, AgentOverwritten, PodLeftShort],
            ..raise_beside_the_keeper()
        });
    }

    #[test]
    fn a_raise_in_use_is_released_beside_the_keeper() {
        holds(Story {
            acts: &[Resize(HIGH), Release],
            loads: [&[400], &[]],
            ..raise_beside_the_keeper()
        });
    }

    #[test]
    fn a_lowering_is_undone() {
        holds(Story {
            acts: &[Resize(LOW), Resize(HIGH)],
            loads: [&[400], &[]],
            races: &[KubeletOverwritten, Growth, PodLeftShort, StatusBehind],
            ..lowering()
        });
    }

    #[test]
    fn a_lowering_that_is_lost_just_before_a_crash_stays_lost_and_all_else_holds() {
        let story = Story {
            crashes: 1,
            races: &[KubeletOverwritten, PodLeftShort, StatusBehind],
            ..lowering()
        };
        breaks("the agent repairs", story);
        holds(Story {
            may_stay_lost: true,
            ..story
        });
    }
}

mod with_sabotage {
    use super::*;

    fn is_caught(sabotage: Sabotage, property: &'static str, story: Story) {
        holds(story);
        breaks(
            property,
            Story {
                sabotage: Some(sabotage),
                ..story
            },
        );
    }

    #[test]
    fn a_write_from_a_stale_read_is_caught() {
        is_caught(
            Sabotage::StaleCompare,
            "the mark knows the kubelet's limit",
            raise(),
        );
    }

    #[test]
    fn a_keeper_that_removes_marks_beside_the_agent_is_caught() {
        let arming = Story {
            acts: &[App(Lending(64))],
            sweeps: 1,
            ..pod()
        };
        is_caught(
            Sabotage::KeeperThinksItIsAlone,
            "the mark knows the kubelet's limit",
            arming,
        );
    }
}
