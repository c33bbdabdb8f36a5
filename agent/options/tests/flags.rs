//! Flags as the chart and its `extraArgs` pass them.

use clap::{Parser, error::Error};
use memlift_api::Bytes;
use memlift_options::{AgentOptions, KeeperOptions};
use memlift_policy::CgroupAccess;
use tracing::Level;

/// As in the binary, so that a setting is seen to reach a subcommand.
#[derive(Debug, Parser)]
enum Command {
    Agent(Box<AgentOptions>),
    Keeper(KeeperOptions),
}

fn parse(line: &str) -> Result<Command, Error> {
    Command::try_parse_from(format!("memlift {line} --heartbeat=beat").split(' '))
}

fn agent(flags: &str) -> Box<AgentOptions> {
    match parse(&format!("agent --node-name=a --namespace=b {flags}")) {
        Ok(Command::Agent(options)) => options,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_later_of_two_flags_wins() {
    let options = agent("--log-level=info --cap=1Gi --log-level=debug --cap 2Gi");
    assert_eq!(options.log.log_level, Level::DEBUG);
    let config = options.policy(CgroupAccess::ReadWrite);
    assert_eq!(config.cap, Some(Bytes::mib(2048)));

    match parse("keeper --log-level=info --log-level=DEBUG") {
        Ok(Command::Keeper(options)) => assert_eq!(options.log.log_level, Level::DEBUG),
        other => panic!("{other:?}"),
    }
}

#[test]
fn namespaces_add_up_whether_repeated_or_listed() {
    let enabled = agent("--enabled-namespace=a --enabled-namespace=b,c");
    let excluded = agent("--excluded-namespace=a --excluded-namespace=b,c");
    let all = ["a", "b", "c"].map(String::from).into();
    let config = |options: &AgentOptions| options.policy(CgroupAccess::ReadWrite);
    assert_eq!(config(&enabled).enabled_namespaces, all);
    assert_eq!(config(&excluded).excluded_namespaces, all);
}
