//! A busy server is asked again when it says to, within bounds.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use memlift_mock_api::MockApi;

use crate::objects::*;
use crate::run::{self, Run, assert_has, fails};

fn tries(mock: &MockApi, path: &str) -> usize {
    mock.calls()
        .iter()
        .filter(|call| call.contains(path))
        .count()
}

#[test]
fn every_request_of_every_command_outlasts_a_429() {
    for cluster in [healthy(), healthy().list(DAEMONSETS, [])] {
        for command in ["status -o wide", "explain web", "doctor"] {
            let calm = cluster.clone().run(command);
            let busy = cluster
                .clone()
                .throttle("/", 429, 2, Some("0"))
                .run(command);
            assert_eq!(
                (busy.code, busy.stdout, busy.stderr),
                (0, calm.stdout, calm.stderr)
            );
        }
    }
}

#[test]
fn pause_is_as_long_as_asked_and_no_part_of_the_request_timeout() {
    for code in [429, 503] {
        let start = Instant::now();
        let outcome = healthy()
            .throttle(PODS, code, 1, Some("3"))
            .run("status --request-timeout 2s");
        assert_eq!(outcome.code, 0, "{outcome:?}");
        assert!(start.elapsed() >= Duration::from_secs(3));
    }
}

#[test]
fn a_429_without_a_usable_pause_is_tried_again_too() {
    for pause in [None, Some("soon"), Some("-1")] {
        assert_eq!(
            healthy().throttle(PODS, 429, 1, pause).run("status").code,
            0
        );
    }
}

#[test]
fn tries_are_bounded() {
    let mock = MockApi::start(healthy().throttle(PODS, 429, usize::MAX, Some("0")));
    fails(
        &run::at(&mock.url, "status", &[]),
        6,
        "429 Too Many Requests",
    );
    assert_eq!(tries(&mock, PODS), 8);
}

#[test]
fn pause_beyond_the_bound_ends_the_call_at_once_and_is_named() {
    let later = Timestamp::now() + Duration::from_secs(3600);
    let date = later.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    for pause in ["31", "18446744073709551615", &date] {
        let mock = MockApi::start(healthy().throttle(PODS, 429, 1, Some(pause)));
        fails(
            &run::at(&mock.url, "status", &[]),
            6,
            "asked for a pause of ",
        );
        assert_eq!(tries(&mock, PODS), 1);
    }
}

#[test]
fn throttled_agent_is_not_called_silent() {
    let outcome = healthy().throttle(STATE, 429, 1, Some("20")).run("status");
    assert_has(&outcome.stderr, "429 Too Many Requests");
}

#[test]
fn agent_that_is_down_is_asked_once() {
    let mock = MockApi::start(healthy().refuse(STATE, 503));
    run::at(&mock.url, "status", &[]);
    assert_eq!(tries(&mock, STATE), 1);
}
