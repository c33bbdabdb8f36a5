//! An API server on loopback that holds one pod, for releases that the lab cannot run.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes as Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::k8s::{Cluster, Target, to_bytes};

pub struct Server {
    pub minor: u32,
    pub pod: Value,
    /// From 1.36 the API server refuses a request above this.
    pub allocatable: u64,
    /// The limit that each resize asked for, and the answer.
    pub resizes: Vec<(String, u16)>,
}

pub async fn start(server: Server) -> (Cluster, Arc<Mutex<Server>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = Arc::new(Mutex::new(server));
    let shared = Arc::clone(&server);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = Arc::clone(&shared);
            let service = service_fn(move |request| respond(Arc::clone(&server), request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    let mut config = kube::Config::new(url.parse().unwrap());
    config.root_cert = Some(Vec::new());
    (
        Cluster::new(config, Target::Node("node".into()), "memlift").unwrap(),
        server,
    )
}

async fn respond(
    server: Arc<Mutex<Server>>,
    request: Request<Incoming>,
) -> Result<Response<Full<Body>>, Infallible> {
    let (head, body) = request.into_parts();
    let body =
        serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or(Value::Null);
    let (code, answer) =
        match server
            .lock()
            .unwrap()
            .answer(head.method.as_str(), head.uri.path(), &body)
        {
            Ok(answer) => (200, answer),
            Err((code, message)) => (
                code,
                json!({"kind": "Status", "status": "Failure", "code": code, "message": message}),
            ),
        };
    Ok(Response::builder()
        .status(code)
        .body(answer.to_string().into())
        .unwrap())
}

impl Server {
    fn answer(&mut self, method: &str, path: &str, body: &Value) -> Result<Value, (u16, String)> {
        match (method, path) {
            ("GET", "/version") => {
                Ok(json!({"gitVersion": format!("v1.{}.1-eks-a737599", self.minor)}))
            }
            ("GET", "/api/v1") => {
                let name = if self.minor >= 33 {
                    "pods/resize"
                } else {
                    "pods/status"
                };
                Ok(json!({"groupVersion": "v1", "resources": [{"name": name}]}))
            }
            ("GET", "/api/v1/namespaces/shop/pods/cart") => Ok(self.pod.clone()),
            ("PATCH", "/api/v1/namespaces/shop/pods/cart") => {
                let mut pod = self.pod.clone();
                for (key, value) in body["metadata"]["annotations"].as_object().unwrap() {
                    pod["metadata"]["annotations"][key] = value.clone();
                }
                Ok(self.store(pod))
            }
            ("PATCH", "/api/v1/namespaces/shop/pods/cart/resize") => {
                let operations = body.as_array().unwrap();
                let answer = self.resize(operations);
                let limit = operations.last().unwrap()["value"].as_str().unwrap();
                self.resizes.push((
                    limit.into(),
                    answer.as_ref().map_or_else(|(code, _)| *code, |_| 200),
                ));
                answer
            }
            _ => Err((404, "not found".into())),
        }
    }

    fn resize(&mut self, operations: &[Value]) -> Result<Value, (u16, String)> {
        let mut pod = self.pod.clone();
        for operation in operations {
            let field = pod
                .pointer_mut(operation["path"].as_str().unwrap())
                .unwrap();
            if operation["op"] == "replace" {
                *field = operation["value"].clone();
            } else if *field != operation["value"] {
                return Err((
                    422,
                    "the server rejected our request due to an error in our request".into(),
                ));
            }
        }
        let request = pod["spec"]["containers"][0]["resources"]["requests"]["memory"]
            .as_str()
            .unwrap();
        let (requested, allocatable) = (to_bytes(request).unwrap().0, self.allocatable);
        if self.minor >= 36 && requested > allocatable {
            let sizes = format!("memory, requested: {requested}, allocatable: {allocatable}");
            return Err((
                403,
                format!(
                    "pods \"cart\" is forbidden: node didn't have enough allocatable resources: {sizes}"
                ),
            ));
        }
        Ok(self.store(pod))
    }

    fn store(&mut self, mut pod: Value) -> Value {
        let revision: u64 = self.pod["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        pod["metadata"]["resourceVersion"] = json!((revision + 1).to_string());
        self.pod = pod.clone();
        pod
    }
}
