//! The agent's one port: `/healthz`, `/readyz` and `/state`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes as Body;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::mailbox::{Mailbox, Pulse, Stage, ToEngine};

/// The engine beats every second.
const STALE_PULSE: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 32;
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 8 * 1024;

pub async fn serve(listener: TcpListener, mailbox: Mailbox, pulse: watch::Receiver<Pulse>) {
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
        let (mailbox, pulse) = (mailbox.clone(), pulse.clone());
        connections.push_back(tokio::spawn(async move {
            let service = service_fn(|request| {
                let (mailbox, pulse) = (&mailbox, *pulse.borrow());
                async move {
                    Ok::<_, Infallible>(
                        respond(request.method(), request.uri().path(), mailbox, pulse).await,
                    )
                }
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

async fn respond(
    method: &Method,
    path: &str,
    mailbox: &Mailbox,
    pulse: Pulse,
) -> Response<Full<Body>> {
    let text =
        |status: StatusCode, line: &str| response(status, "text/plain", format!("{line}\n").into());
    match path {
        _ if method != Method::GET && method != Method::HEAD => {
            text(StatusCode::METHOD_NOT_ALLOWED, "use GET")
        }
        "/healthz" | "/readyz" | "/state" if pulse.at.elapsed() > STALE_PULSE => text(
            StatusCode::SERVICE_UNAVAILABLE,
            "the engine has no heartbeat",
        ),
        "/readyz" if pulse.stage == Stage::Starting => text(
            StatusCode::SERVICE_UNAVAILABLE,
            "waiting for the API server",
        ),
        "/healthz" | "/readyz" => text(StatusCode::OK, "ok"),
        "/state" => {
            let (reply, snapshot) = oneshot::channel();
            mailbox.send(ToEngine::Snapshot(reply));
            match snapshot
                .await
                .map(|snapshot| serde_json::to_vec_pretty(&snapshot))
            {
                Ok(Ok(json)) => response(StatusCode::OK, "application/json", json.into()),
                _ => text(StatusCode::SERVICE_UNAVAILABLE, "the engine has stopped"),
            }
        }
        _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /state"),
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
