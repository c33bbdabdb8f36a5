//! Wires the agent together: the engine on a thread of its own, connections on this one.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::{Context, anyhow};
use memlift_api::Mode;
use memlift_cgroup::Watcher;
use memlift_engine::{FromEngine, Stage};
use memlift_options::AgentOptions;
use memlift_policy::{Input, Node};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tracing::info;

use crate::heartbeat::Heartbeat;
use crate::host::{CgroupSource, EngineThread, INTERRUPT, Machine};
use crate::k8s::{Cluster, Target};
use crate::mailbox::{Channels, Mailbox, Pulse, ToEngine};
use crate::report::metrics::Metrics;
use crate::report::{events, http, log};
use crate::standby;

pub fn run(options: &AgentOptions) -> anyhow::Result<()> {
    // Each protected container takes three descriptors, and some runtimes start us with 1024.
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(serve(options))
}

async fn serve(options: &AgentOptions) -> anyhow::Result<()> {
    info!(
        version = env!("CARGO_PKG_VERSION"),
        node = options.node_name,
        "memlift is starting"
    );
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let _handler = signal(SignalKind::from_raw(INTERRUPT as i32))?;
    let config = kube::Config::incluster()
        .context("the agent runs in a pod; install it with the Helm chart")?;
    let target = options
        .own_pod()
        .map_or(Target::Node(options.node_name.as_str().into()), |name| {
            Target::Pod(name.into())
        });
    let cluster = Cluster::new(config, target, &options.namespace)?;
    let anywhere = [
        SocketAddr::from((Ipv6Addr::UNSPECIFIED, options.port)),
        (Ipv4Addr::UNSPECIFIED, options.port).into(),
    ];
    let listener = TcpListener::bind(&anywhere[..])
        .await
        .with_context(|| format!("cannot listen on port {}", options.port))?;
    let heartbeat = options
        .heartbeat
        .as_deref()
        .map(Heartbeat::open)
        .transpose()?;

    let source = CgroupSource::discover(options.scope());
    let config = options.policy(source.access());
    // An observer changes nothing, so it is in nobody's way.
    let contested = source
        .tree()
        .filter(|_| config.mode == Mode::Enforce)
        .cloned();
    let policy = Node::new(config.clone());
    let watcher = Watcher::new()?;
    let (sender, inbox) = std::sync::mpsc::channel();
    let mailbox = Mailbox::new(sender, watcher.waker());
    let (outbox, mut from_engine) = mpsc::unbounded_channel();
    let (pulse, pulses) = watch::channel(Pulse {
        at: Instant::now(),
        stage: Stage::Starting,
    });
    let channels = Channels {
        inbox,
        mailbox: mailbox.clone(),
        outbox,
        pulse,
        heartbeat,
    };
    let (heartbeat_path, (in_charge, taken_charge)) =
        (options.heartbeat.clone(), oneshot::channel());
    let engine = thread::Builder::new()
        .name("engine".into())
        .spawn(move || {
            let wait = |tree| standby::wait_for_node(&tree, heartbeat_path.as_deref(), &channels);
            let _lock = match contested.map(wait) {
                Some(None) => return Ok(()),
                lock => lock,
            };
            let _ = in_charge.send(());
            EngineThread::new(policy, source, watcher, Machine::real(), channels).run()
        })?;

    let metrics = Arc::new(Mutex::new(Metrics::default()));
    let site = http::Site {
        mailbox: mailbox.clone(),
        pulse: pulses,
        metrics: Arc::clone(&metrics),
    };
    tokio::spawn(http::serve(listener, site));
    let watching = cluster.clone().watch(mailbox.clone(), config);
    tokio::spawn(async move {
        if taken_charge.await.is_ok() {
            watching.await;
        }
    });
    let recorder = events::Recorder::spawn(cluster.client(), options.node_name.clone());
    loop {
        let message = tokio::select! {
            message = from_engine.recv() => message,
            _ = terminate.recv() => { mailbox.send(ToEngine::Shutdown); continue }
            _ = interrupt.recv() => { mailbox.send(ToEngine::Shutdown); continue }
        };
        match message {
            Some(FromEngine::Call(pod, call)) => {
                let (cluster, mailbox) = (cluster.clone(), mailbox.clone());
                tokio::spawn(async move {
                    let outcome = cluster.call(&pod, &call).await;
                    mailbox.input(Input::Reply {
                        pod: pod.uid,
                        call: call.kind(),
                        outcome,
                    });
                });
                // A held container is waiting for this call; the log lines behind it are not.
                tokio::task::yield_now().await;
            }
            Some(FromEngine::Event(subject, event)) => recorder.record(&subject, &event),
            Some(FromEngine::Count(subject, event)) => {
                metrics.lock().await.count(Instant::now(), subject, event)
            }
            Some(FromEngine::Log(subject, line)) => log::line(subject.as_ref(), &line),
            Some(FromEngine::Note(note)) => log::note(&note),
            None => break,
        }
    }
    engine.join().map_err(|_| anyhow!("the engine panicked"))?
}
