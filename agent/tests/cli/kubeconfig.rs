//! A faulty kubeconfig is named, and never quoted.

use std::fs;
use std::process::Command;

use memlift_mock_api::MockApi;

use crate::objects::{DAEMONSETS, PODS, healthy};
use crate::run::{self, BINARY, Outcome, assert_has};

const SECRET: &str = "s3cr3t";
/// `URL` stands for the mock's, and `SECRET` for the secret.
const SOUND: &str = "\
current-context: mock
contexts:
- name: mock
  context:
    cluster: mock
    user: me
    namespace: shop
clusters:
- name: mock
  cluster:
    server: URL
users:
- name: me
  user:
    token: SECRET
";

/// Runs `status` on the sound kubeconfig with one part replaced, as the file `.kube/config`.
fn status(part: &str, faulty: &str, choose_file: impl Fn(&mut Command)) -> Outcome {
    assert_has(SOUND, part);
    let mock = MockApi::start(healthy().refuse(DAEMONSETS, 401).refuse(PODS, 401));
    let text = SOUND
        .replace(part, faulty)
        .replace("URL", &mock.url)
        .replace("HOST", mock.url.trim_start_matches("http://"))
        .replace("SECRET", SECRET);
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".kube")).unwrap();
    fs::write(home.path().join(".kube/config"), text).unwrap();
    fs::write(home.path().join("empty"), "").unwrap();
    let mut command = Command::new(BINARY);
    command.env_clear().env("HOME", home.path());
    choose_file(command.current_dir(&home).arg("status"));
    let outcome = run::finish(&mut command, None);
    assert!(!format!("{outcome:?}").contains(SECRET), "{outcome:?}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    outcome
}

fn by_flag(command: &mut Command) {
    command.arg("--kubeconfig=.kube/config");
}

#[test]
fn syntax_and_type_errors_give_only_file_line_and_column() {
    for (part, faulty, line) in [
        ("token: SECRET", "token: SECRET: x", 15),
        ("token: SECRET", "token: \"SECRET\\q\"", 15),
        ("token: SECRET", "token: *SECRET", 15),
        ("token: SECRET", "token: [SECRET]", 15),
        ("token: SECRET", "SECRET: a\n    SECRET: b", 16),
        ("token: SECRET", "exec: {interactiveMode: SECRET}", 15),
        ("user:\n    token: SECRET", "user: SECRET", 14),
        ("URL", "URL\n    insecure-skip-tls-verify: SECRET", 12),
        (SOUND, "SECRET", 1),
    ] {
        let outcome = status(part, faulty, by_flag);
        let start = format!(
            "error: no cluster: cannot use the kubeconfig .kube/config: \
             it is malformed at line {line}, column "
        );
        let column = outcome.stderr.trim_end().strip_prefix(&start);
        assert!(
            column.is_some_and(|column| column.parse::<u32>().is_ok()),
            "{faulty}: {outcome:?}"
        );
        assert_eq!(outcome.code, 3);
    }
}

#[test]
fn the_malformed_file_is_named_however_it_was_found() {
    let in_a_list = |command: &mut Command| {
        command.env("KUBECONFIG", "empty:.kube/config");
    };
    for outcome in [
        status("SECRET", "*SECRET", in_a_list),
        status("SECRET", "*SECRET", |_| ()),
    ] {
        let place = ".kube/config: it is malformed at line 15, column 12\n";
        assert_has(&outcome.stderr, place);
        assert!(!outcome.stderr.contains("empty"), "{outcome:?}");
    }
}

#[test]
fn an_unusable_value_is_named_by_its_field() {
    for (part, faulty, field) in [
        ("context: mock", "context: SECRET", "current-context"),
        ("cluster: mock", "cluster: SECRET", "its clusters"),
        ("shop", "shop\n      SECRET", "namespace"),
        ("URL", "URL SECRET", "server"),
        (
            "URL",
            "URL\n    proxy-url: ftp://me:SECRET@HOST",
            "proxy-url",
        ),
        (
            "URL",
            "URL\n    certificate-authority: SECRET",
            "in certificate-authority",
        ),
        (
            "URL",
            "URL\n    certificate-authority-data: SECRET!",
            "not base64",
        ),
        ("token: SECRET", "client-key: SECRET", "key"),
    ] {
        let outcome = status(part, faulty, by_flag);
        assert_has(&outcome.stderr, "cannot use the kubeconfig .kube/config: ");
        assert_has(&outcome.stderr, field);
        assert_eq!(outcome.code, 3);
    }
}

#[test]
fn a_failure_to_get_credentials_quotes_neither_the_file_nor_the_plugin() {
    let plugin = |script: &str| format!("exec: {{command: /bin/sh, args: [-c, '{script}']}}");
    for (faulty, cause) in [
        ("tokenFile: SECRET".into(), "tokenFile"),
        ("auth-provider: {name: SECRET}".into(), "auth-provider"),
        (plugin("echo SECRET; exit 7"), "exit status: 7"),
        (plugin("echo status: SECRET"), "no valid credential"),
    ] {
        let outcome = status("token: SECRET", &faulty, by_flag);
        assert_has(&outcome.stderr, cause);
        assert_has(&outcome.stderr, "error: no credentials: ");
        assert_eq!(outcome.code, 4);
    }
}

#[test]
fn a_plugin_that_cannot_start_is_no_lack_of_permission() {
    for (command, cause) in [
        ("./SECRET", "is not installed"),
        ("/dev/null", "cannot be started"),
    ] {
        let outcome = status(
            "token: SECRET",
            &format!("exec: {{command: {command}}}"),
            by_flag,
        );
        assert_has(
            &outcome.stderr,
            "credential plugin in the kubeconfig's exec.command",
        );
        assert_has(&outcome.stderr, cause);
        assert!(!outcome.stderr.contains("no permission"), "{outcome:?}");
        assert_eq!(outcome.code, 3);
    }
}

#[test]
fn the_servers_url_is_shown_without_its_password() {
    let outcome = status("URL", "http://me:SECRET@HOST", by_flag);
    assert_has(&outcome.stderr, "no permission: http://127.0.0.1:");
}

#[test]
fn the_agent_reads_no_kubeconfig() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("kubeconfig");
    fs::write(&file, format!("users: {SECRET}: x")).unwrap();
    let mut agent = Command::new(BINARY);
    agent.env_clear().env("KUBECONFIG", file);
    agent.args("agent --node-name=node --namespace=memlift --heartbeat=unused".split(' '));
    let outcome = run::finish(&mut agent, None);
    assert_has(&outcome.stdout, "the agent runs in a pod");
    assert!(!format!("{outcome:?}").contains(SECRET), "{outcome:?}");
}
