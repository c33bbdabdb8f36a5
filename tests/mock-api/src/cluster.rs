//! What the server holds, and how it answers: gets, paged lists, patches and access reviews.

use std::collections::BTreeMap;

use hyper::{Method, Uri};
use serde_json::{Value, json};

use crate::managed_fields;
use crate::resize::Gates;

/// Gives the message of a 403, for an object that is not to be stored.
type Admission = fn(&Value) -> Option<String>;

type Query = BTreeMap<String, String>;

/// Hostile, so that every test of a refusal also tests the escaping.
const REFUSAL: &str = "no\n\u{1b}[2J";

#[derive(Clone)]
pub(crate) struct Reply {
    pub code: u16,
    pub body: Vec<u8>,
    pub retry_after: Option<String>,
}

impl Reply {
    fn new(code: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            code,
            body: body.into(),
            retry_after: None,
        }
    }
}

#[derive(Clone)]
struct Throttle {
    prefix: String,
    times: usize,
    reply: Reply,
    /// How often each request has come.
    seen: BTreeMap<String, usize>,
}

#[derive(Clone)]
enum Answer {
    Body(String),
    List(Vec<Value>),
    /// Items as JSON text.
    LongList(Vec<String>),
    Refusal(Reply),
    Silence,
}

/// Answers by path, in which `*` stands for a namespace that has no answer of its own.
/// Any other path is a 404.
#[derive(Clone, Default)]
pub struct Cluster {
    answers: BTreeMap<String, Answer>,
    denied: Vec<&'static str>,
    admission: Option<Admission>,
    admission_without_resize: Option<Admission>,
    gates: Gates,
    throttle: Option<Throttle>,
}

impl Cluster {
    pub fn body(self, path: &str, body: impl ToString) -> Self {
        self.with(path, Answer::Body(body.to_string()))
    }

    pub fn list(self, path: &str, items: impl IntoIterator<Item = Value>) -> Self {
        self.with(path, Answer::List(items.into_iter().collect()))
    }

    /// Takes its items as JSON text and applies no selector, so that serving them costs little.
    pub fn long_list(self, path: &str, items: impl IntoIterator<Item = String>) -> Self {
        self.with(path, Answer::LongList(items.into_iter().collect()))
    }

    pub fn refuse(self, path: &str, code: u16) -> Self {
        self.with(path, Answer::Refusal(failure(code, REFUSAL)))
    }

    /// Answers with these very bytes, as a gateway might.
    pub fn raw(self, path: &str, code: u16, body: impl Into<Vec<u8>>) -> Self {
        self.with(path, Answer::Refusal(Reply::new(code, body)))
    }

    /// Turns away each request under `prefix`, the first `times` that it comes.
    pub fn throttle(
        mut self,
        prefix: &str,
        code: u16,
        times: usize,
        retry_after: Option<&str>,
    ) -> Self {
        // The API server's own 429 is plain text too.
        let mut reply = Reply::new(code, "Too many requests, please try again later.\n");
        reply.retry_after = retry_after.map(String::from);
        self.throttle = Some(Throttle {
            prefix: prefix.into(),
            times,
            reply,
            seen: BTreeMap::new(),
        });
        self
    }

    pub fn hang(self, path: &str) -> Self {
        self.with(path, Answer::Silence)
    }

    /// Makes access reviews say no for a resource, such as `pods/resize`.
    pub fn deny(mut self, resource: &'static str) -> Self {
        self.denied.push(resource);
        self
    }

    /// Shows `check` each new object and the result of each patch, before it is stored.
    pub fn admission(mut self, check: Admission) -> Self {
        self.admission = Some(check);
        self
    }

    /// The same, for a policy that does not match `pods/resize`.
    pub fn admission_without_resize(mut self, check: Admission) -> Self {
        self.admission_without_resize = Some(check);
        self
    }

    pub fn gates(self, gates: Gates) -> Self {
        Self { gates, ..self }
    }

    fn with(mut self, path: &str, answer: Answer) -> Self {
        self.answers.insert(path.into(), answer);
        self
    }

    pub(crate) fn object(&self, path: &str) -> Value {
        let Some(Answer::Body(body)) = self.answers.get(path) else {
            panic!("there is no object at {path}");
        };
        serde_json::from_str(body).unwrap()
    }

    /// `None` for a path that hangs.
    pub(crate) fn answer(&mut self, method: &Method, uri: &Uri, body: &Value) -> Option<Reply> {
        let path = uri.path().trim_end_matches("/resize");
        if let Some(throttle) = &mut self.throttle
            && path.starts_with(&throttle.prefix)
        {
            let seen = throttle.seen.entry(format!("{uri} {body}")).or_default();
            *seen += 1;
            if *seen <= throttle.times {
                return Some(throttle.reply.clone());
            }
        }
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query: Query = query.into_owned().collect();
        let any_namespace = || {
            let mut segments: Vec<&str> = path.split('/').collect();
            let at = segments.iter().position(|it| *it == "namespaces")?;
            *segments.get_mut(at + 1)? = "*";
            self.answers.get(&segments.join("/"))
        };
        Some(match self.answers.get(path).or_else(any_namespace) {
            Some(Answer::Body(_)) if method == Method::PATCH => self.patch(path, uri, &query, body),
            Some(Answer::List(_)) if method == Method::POST => {
                assert!(is_dry_run(uri), "lists do not grow");
                (self.denial(uri, body)).unwrap_or_else(|| Reply::new(201, body.to_string()))
            }
            Some(Answer::Body(body)) => Reply::new(200, body.clone()),
            Some(Answer::List(items)) => page(&selected(items, &query), &query, Value::to_string),
            Some(Answer::LongList(items)) => page(&Vec::from_iter(items), &query, String::clone),
            Some(Answer::Refusal(reply)) => reply.clone(),
            Some(Answer::Silence) => return None,
            None if method == Method::POST => self.review(body.clone()),
            None => missing(path),
        })
    }

    fn patch(&mut self, path: &str, uri: &Uri, query: &Query, patch: &Value) -> Reply {
        let mut object = self.object(path);
        if patch.is_array() {
            let operations: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
            if let Err(error) = json_patch::patch(&mut object, &operations) {
                return failure(422, &error.to_string());
            }
        } else {
            json_patch::merge(&mut object, patch);
        }
        if let Some((code, message)) = self.gates.refusal(&self.object(path), &object) {
            return failure(code, &message);
        }
        if let Some(denial) = self.denial(uri, &object) {
            return denial;
        } else if is_dry_run(uri) {
            return Reply::new(200, object.to_string());
        }
        if let Some(manager) = query.get("fieldManager") {
            let subresource = uri.path().ends_with("/resize").then_some("resize");
            managed_fields::record(&self.object(path), &mut object, manager, subresource);
        }
        let version = &mut object["metadata"]["resourceVersion"];
        let next = version.as_str().unwrap().parse::<u64>().unwrap() + 1;
        *version = next.to_string().into();
        let stored = Answer::Body(object.to_string());
        self.answers.insert(path.into(), stored);
        Reply::new(200, object.to_string())
    }

    fn denial(&self, uri: &Uri, object: &Value) -> Option<Reply> {
        let unless_resize =
            (self.admission_without_resize).filter(|_| !uri.path().ends_with("/resize"));
        let mut checks = self.admission.into_iter().chain(unless_resize);
        Some(failure(403, &checks.find_map(|check| check(object))?))
    }

    fn review(&self, mut review: Value) -> Reply {
        let field = |name: &str| review["spec"]["resourceAttributes"][name].as_str().unwrap();
        let resource = format!("{}/{}", field("resource"), field("subresource"));
        review["status"] =
            json!({"allowed": !self.denied.contains(&resource.trim_end_matches('/'))});
        Reply::new(201, review.to_string())
    }
}

fn is_dry_run(uri: &Uri) -> bool {
    uri.query()
        .is_some_and(|query| query.contains("dryRun=All"))
}

fn failure(code: u16, message: &str) -> Reply {
    status(code, message, json!({}))
}

fn missing(path: &str) -> Reply {
    let mut segments = path.rsplit('/');
    status(
        404,
        REFUSAL,
        json!({"name": segments.next(), "kind": segments.next()}),
    )
}

fn status(code: u16, message: &str, details: Value) -> Reply {
    let status = json!({
        "kind": "Status", "status": "Failure", "code": code, "message": message, "details": details,
    });
    Reply::new(code, status.to_string())
}

/// Of the selectors, only those that test a field for equality are applied.
fn selected<'a>(items: &'a [Value], query: &Query) -> Vec<&'a Value> {
    let fields = query.get("fieldSelector").map_or("", |text| text.as_ref());
    let is_selected = |item: &&Value| {
        fields
            .split(',')
            .filter_map(|term| term.split_once('='))
            .filter(|(field, _)| !field.ends_with('!'))
            .all(|(field, value)| field.split('.').fold(*item, |at, key| &at[key]) == value)
    };
    items.iter().filter(is_selected).collect()
}

fn page<T>(items: &[&T], query: &Query, render: fn(&T) -> String) -> Reply {
    let number = |name: &str| query.get(name).map(|text| text.parse::<usize>().unwrap());
    let start = number("continue").unwrap_or(0);
    let limit = number("limit").expect("every list is paged");
    let end = items.len().min(start + limit);
    let metadata = json!({"continue": (end < items.len()).then(|| end.to_string())});
    let items: Vec<String> = items[start..end].iter().map(|it| render(it)).collect();
    let list = format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(","));
    Reply::new(200, list)
}
