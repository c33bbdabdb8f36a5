//! The agent's one port: `/metrics`, `/healthz`, `/readyz` and `/state`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::Bytes as Body;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use memlift_api::Snapshot;
use memlift_engine::Stage;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tracing::warn;

use super::metrics::{self, Metrics};
use crate::mailbox::{Mailbox, Pulse, ToEngine};

/// The engine beats at least every 5 s.
const STALE_PULSE: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 32;
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 8 * 1024;
/// However hard clients ask, snapshots take only a sliver of the engine's time and this thread's.
const BETWEEN_SNAPSHOTS: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Site {
    pub mailbox: Mailbox,
    pub pulse: watch::Receiver<Pulse>,
    pub metrics: Arc<Mutex<Metrics>>,
}

pub async fn serve(listener: TcpListener, site: Site) {
    let mut turn = interval(BETWEEN_SNAPSHOTS);
    turn.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let turn = Arc::new(Mutex::new(turn));
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        // The oldest goes, not the newest, so that idle clients cannot starve the kubelet's probes.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let (site, turn) = (site.clone(), Arc::clone(&turn));
        connections.push_back(tokio::spawn(async move {
            let (site, turn) = (&site, &turn);
            let service = service_fn(|request| async move {
                let path = request.uri().path();
                if matches!(path, "/metrics" | "/state") {
                    turn.lock().await.tick().await;
                }
                Ok::<_, Infallible>(site.respond(request.method(), path).await)
            });
            let mut builder = http1::Builder::new();
            builder.keep_alive(false).max_buf_size(LONGEST_REQUEST);
            // A client that stalls or hangs up is no news.
            let _ = timeout(
                CONNECTION_DEADLINE,
                builder.serve_connection(TokioIo::new(stream), service),
            )
            .await;
        }));
    }
}

impl Site {
    async fn respond(&self, method: &Method, path: &str) -> Response<Full<Body>> {
        let text = |status: StatusCode, line: &str| {
            response(status, "text/plain", format!("{line}\n").into())
        };
        let pulse = *self.pulse.borrow();
        match path {
            _ if method != Method::GET && method != Method::HEAD => {
                text(StatusCode::METHOD_NOT_ALLOWED, "use GET")
            }
            _ if pulse.at.elapsed() > STALE_PULSE => text(
                StatusCode::SERVICE_UNAVAILABLE,
                "the engine has no heartbeat",
            ),
            "/readyz" if pulse.stage == Stage::Starting => text(
                StatusCode::SERVICE_UNAVAILABLE,
                "waiting for the API server",
            ),
            "/healthz" | "/readyz" => text(StatusCode::OK, "ok"),
            "/metrics" | "/state" => match self.snapshot().await {
                None => text(StatusCode::SERVICE_UNAVAILABLE, "the engine has stopped"),
                Some(snapshot) if path == "/state" => {
                    let json = serde_json::to_vec_pretty(&snapshot)
                        .expect("strings and numbers serialize");
                    response(StatusCode::OK, "application/json", json.into())
                }
                Some(snapshot) => {
                    let lines = self.metrics.lock().await.render(Instant::now(), &snapshot);
                    response(StatusCode::OK, metrics::CONTENT_TYPE, lines.into())
                }
            },
            _ => text(
                StatusCode::NOT_FOUND,
                "try /metrics, /healthz, /readyz or /state",
            ),
        }
    }

    async fn snapshot(&self) -> Option<Snapshot> {
        let (reply, snapshot) = oneshot::channel();
        self.mailbox.send(ToEngine::Snapshot(reply));
        snapshot.await.ok()
    }
}

fn response(status: StatusCode, content_type: &'static str, body: Body) -> Response<Full<Body>> {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
