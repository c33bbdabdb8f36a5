//! Serves a `Cluster` over HTTP, and records what it is asked.

use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::cluster::Cluster;

#[derive(Clone)]
pub struct Exchange {
    /// Such as `GET /version`.
    pub call: String,
    pub body: Value,
    pub authorization: Option<String>,
    /// `None` for a path that hangs.
    pub code: Option<u16>,
}

struct State {
    cluster: Cluster,
    exchanges: Vec<Exchange>,
}

/// Serves until it is dropped, on a thread of its own, so that a test may block.
pub struct MockApi {
    pub url: String,
    state: Arc<Mutex<State>>,
    _stop: oneshot::Sender<()>,
}

impl MockApi {
    pub fn start(cluster: Cluster) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let exchanges = Vec::new();
        let state = Arc::new(Mutex::new(State { cluster, exchanges }));
        let (shared, (_stop, stopped)) = (Arc::clone(&state), oneshot::channel());
        std::thread::spawn(move || serve(listener, shared, stopped));
        Self { url, state, _stop }
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.state.lock().unwrap().exchanges.clone()
    }

    pub fn calls(&self) -> Vec<String> {
        self.exchanges().into_iter().map(|one| one.call).collect()
    }

    /// As the patches so far have left it.
    pub fn object(&self, path: &str) -> Value {
        self.state.lock().unwrap().cluster.object(path)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve(
    listener: std::net::TcpListener,
    state: Arc<Mutex<State>>,
    stopped: oneshot::Receiver<()>,
) {
    listener.set_nonblocking(true).unwrap();
    let listener = TcpListener::from_std(listener).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let state = Arc::clone(&state);
            let service = service_fn(move |request| respond(Arc::clone(&state), request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    let _ = stopped.await;
}

async fn respond(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let reply = {
        let mut state = state.lock().unwrap();
        let reply = state.cluster.answer(&head.method, &head.uri, &body);
        state.exchanges.push(Exchange {
            call: format!("{} {}", head.method, head.uri),
            body,
            authorization: head
                .headers
                .get(AUTHORIZATION)
                .map(|value| value.to_str().unwrap().into()),
            code: reply.as_ref().map(|reply| reply.code),
        });
        reply
    };
    let Some(reply) = reply else {
        return std::future::pending().await;
    };
    let mut response = Response::builder().status(reply.code);
    if let Some(pause) = reply.retry_after {
        response = response.header(RETRY_AFTER, pause);
    }
    Ok(response.body(reply.body.into()).unwrap())
}
