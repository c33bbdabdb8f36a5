//! An answer that is not the one asked for is named by its real cause.

use std::fs;

use memlift_mock_api::MockApi;
use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{self, Run, assert_has, fails};

#[test]
fn server_error_has_its_code_whatever_the_body() {
    let bodies: [(u16, &[u8], &str); 5] = [
        (502, b"", "502 Bad Gateway and gave no reason"),
        (503, b"{}", "503 Service Unavailable"),
        (500, br#"{"error":"no upstream"}"#, "no upstream"),
        (504, b"caf\xe9 closed", "504 Gateway Timeout: caf"),
        (302, b"", "302 Found"),
    ];
    for (code, body, cause) in bodies {
        fails(&healthy().raw(PODS, code, body).run("status"), 6, cause);
    }
    fails(
        &healthy().refuse(PODS, 500).run("status"),
        6,
        "500 Internal Server Error: no",
    );
}

#[test]
fn gateways_refusal_keeps_its_reason() {
    let reason = "Connect to the VPN";
    let style = "p { color: red } ".repeat(100);
    for body in [
        reason.to_owned(),
        json!({"message": reason}).to_string(),
        json!({"kind": "Status", "code": 403, "message": reason}).to_string(),
        format!("<html><STYLE>{style}</STYLE>\n<body><h1>Denied</h1><p>{reason}</p></body></html>"),
    ] {
        for code in [401, 403] {
            let outcome = healthy().raw(PODS, code, body.clone()).run("status");
            fails(&outcome, 4, reason);
            assert_has(&outcome.stderr, &format!("answered {code}"));
        }
    }
}

#[test]
fn only_the_pods_own_404_is_no_such_pod() {
    for cluster in [
        healthy().raw(WEB, 404, "default backend"),
        healthy().refuse(WEB, 404),
    ] {
        fails(&cluster.run("explain web"), 6, "404 Not Found");
    }
    fails(
        &healthy().refuse(PODS, 404).run("status"),
        6,
        "404 Not Found",
    );
    fails(
        &healthy().raw("/version", 404, "").run("doctor"),
        6,
        "--context",
    );
}

#[test]
fn a_404_passes_no_check_unless_the_thing_is_absent() {
    let groups = json!({"groups": [{"name": "autoscaling.k8s.io", "versions": []}]});
    let cluster = healthy()
        .raw("/api/v1/namespaces/ops", 404, "no route")
        .raw(VPAS, 404, "no route")
        .body("/apis", groups);
    let text = cluster.run("doctor").stdout;
    let unknown = |line: &&str| line.starts_with("unknown") && line.contains("no route");
    assert_eq!(text.lines().filter(unknown).count(), 2, "{text}");
    let without_vpa = healthy().raw(VPAS, 404, "404 page not found");
    assert_has(&without_vpa.run("doctor").stdout, "Not checked: 0.");
}

#[test]
fn agents_error_is_not_called_a_timeout() {
    let text = healthy().refuse(STATE, 503).run("doctor").stdout;
    assert_has(&text, "503 Service Unavailable");
}

#[test]
fn login_page_is_not_taken_for_kubernetes() {
    let cluster = healthy().raw(PODS, 200, "<html>Sign in</html>");
    fails(&cluster.run("status"), 6, "is not JSON");
}

#[test]
fn gateways_text_is_short_and_stays_text() {
    let body = format!("\u{1b}[2J\r\nforged\u{9b}{}", "y".repeat(100_000));
    let outcome = healthy().raw(PODS, 403, body).run("status");
    fails(&outcome, 4, r"\u{1b}[2J");
    assert!(outcome.stderr.len() < 700, "{outcome:?}");
    assert!(!outcome.stderr.trim_end().contains(char::is_control));
}

#[test]
fn token_is_sent_and_its_echo_is_not_printed() {
    const TOKEN: &str = "s3cr3t-0123456789.abcdefghij/klmnopqrstuvwxyz";
    let directory = tempfile::tempdir().unwrap();
    let (token_file, kubeconfig) = (
        directory.path().join("token"),
        directory.path().join("kubeconfig"),
    );
    fs::write(&token_file, TOKEN).unwrap();
    let credential = json!({"status": {"token": TOKEN}}).to_string();
    let users = [
        json!({"token": TOKEN}),
        json!({"tokenFile": token_file}),
        json!({"exec": {"command": "/bin/echo", "args": [credential]}}),
    ];
    let echoes = [
        (403, format!("Authorization: Bearer {TOKEN}")),
        (502, format!("bad token={}...", &TOKEN[..24])),
        (500, json!({"kind": "Status", "message": TOKEN}).to_string()),
        (200, json!({"items": TOKEN}).to_string()),
    ];
    for user in users {
        for (code, echo) in &echoes {
            let mock = MockApi::start(healthy().raw(PODS, *code, echo.clone()));
            let mut command = run::command(&mock.url, "status", directory.path());
            let config: Value = serde_json::from_slice(&fs::read(&kubeconfig).unwrap()).unwrap();
            fs::write(
                &kubeconfig,
                config.with("users/0/user", user.clone()).to_string(),
            )
            .unwrap();
            let outcome = run::finish(&mut command, None);
            assert_has(&outcome.stderr, "cannot list pods");
            assert!(!outcome.stderr.contains("s3cr3t"), "{outcome:?}");
            for exchange in mock.exchanges() {
                assert_eq!(exchange.authorization, Some(format!("Bearer {TOKEN}")));
            }
        }
    }
}
