//! An API server of canned answers. It knows paging, and the field selectors that test equality.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

#[derive(Clone)]
enum Answer {
    Body(String),
    List(Vec<Value>),
    Refusal(u16),
    Silence,
}

#[derive(Clone, Default)]
pub struct Cluster {
    answers: BTreeMap<String, Answer>,
    /// The resources for which an access review says no, such as `pods/resize`.
    denied: Vec<&'static str>,
}

pub struct Mock {
    pub url: String,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// Such as `GET /version`.
    pub fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }
}

impl Cluster {
    fn answer(mut self, path: &str, answer: Answer) -> Self {
        self.answers.insert(path.into(), answer);
        self
    }

    pub fn body(self, path: &str, body: impl ToString) -> Self {
        self.answer(path, Answer::Body(body.to_string()))
    }

    pub fn list(self, path: &str, items: impl IntoIterator<Item = Value>) -> Self {
        self.answer(path, Answer::List(items.into_iter().collect()))
    }

    pub fn refuse(self, path: &str, code: u16) -> Self {
        self.answer(path, Answer::Refusal(code))
    }

    pub fn hang(self, path: &str) -> Self {
        self.answer(path, Answer::Silence)
    }

    pub fn deny(mut self, resource: &'static str) -> Self {
        self.denied.push(resource);
        self
    }

    pub fn serve(self) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Mock {
            url: format!("http://{}", listener.local_addr().unwrap()),
            calls: Arc::default(),
        };
        let (cluster, calls) = (Arc::new(self), Arc::clone(&mock.calls));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (cluster, calls) = (Arc::clone(&cluster), Arc::clone(&calls));
                thread::spawn(move || cluster.converse(&stream, &calls));
            }
        });
        mock
    }

    fn converse(&self, mut stream: &TcpStream, calls: &Mutex<Vec<String>>) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let call = head.first()?.strip_suffix(" HTTP/1.1")?;
        calls.lock().unwrap().push(call.into());
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        let (method, target) = call.split_once(' ')?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let (code, body) = match self.answers.get(path) {
            Some(Answer::Body(body)) => (200, body.clone()),
            Some(Answer::List(items)) => (200, page(items, query)),
            Some(Answer::Refusal(code)) => refusal(*code),
            Some(Answer::Silence) => return reader.read_to_end(&mut body).ok().map(drop),
            None if method == "POST" => (201, self.review(&body)),
            None => refusal(404),
        };
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        )
        .ok()
    }

    fn review(&self, body: &[u8]) -> String {
        let mut review: Value = serde_json::from_slice(body).unwrap();
        let field = |name: &str| review["spec"]["resourceAttributes"][name].as_str().unwrap();
        let resource = format!("{}/{}", field("resource"), field("subresource"));
        review["status"] =
            json!({"allowed": !self.denied.contains(&resource.trim_end_matches('/'))});
        review.to_string()
    }
}

fn refusal(code: u16) -> (u16, String) {
    let status =
        json!({"kind": "Status", "status": "Failure", "code": code, "message": "no\n\u{1b}[2J"});
    (code, status.to_string())
}

fn page(items: &[Value], query: &str) -> String {
    let parameter = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name));
    let number = |name: &str| parameter(name).map(|text| text.parse::<usize>().unwrap());
    let terms = parameter("fieldSelector=").unwrap_or_default().split("%2C");
    let equalities = terms
        .filter(|term| !term.contains("%21"))
        .filter_map(|term| term.split_once("%3D"));
    let chosen: Vec<&Value> = items
        .iter()
        .filter(|item| {
            equalities
                .clone()
                .all(|(field, value)| field.split('.').fold(*item, |at, key| &at[key]) == value)
        })
        .collect();
    let start = number("continue=").unwrap_or(0);
    let end = chosen
        .len()
        .min(start + number("limit=").expect("every list is paged"));
    let token = (end < chosen.len()).then(|| end.to_string());
    json!({"metadata": {"continue": token}, "items": chosen[start..end]}).to_string()
}
