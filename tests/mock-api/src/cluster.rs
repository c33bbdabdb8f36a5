//! What the server holds, and how it answers: gets, paged lists, patches and access reviews.

use std::collections::BTreeMap;

use hyper::{Method, Uri};
use serde_json::{Value, json};

/// A status code and a body.
type Reply = (u16, String);
/// Gives the message of a 403, for an object that is not to be stored.
type Admission = fn(&Value) -> Option<String>;

/// Hostile, so that every test of a refusal also tests the escaping.
const REFUSAL: &str = "no\n\u{1b}[2J";

#[derive(Clone)]
enum Answer {
    Body(String),
    List(Vec<Value>),
    Refusal(u16),
    Silence,
}

/// Answers by path. Any other path is a 404.
#[derive(Clone, Default)]
pub struct Cluster {
    answers: BTreeMap<String, Answer>,
    denied: Vec<&'static str>,
    admission: Option<Admission>,
}

impl Cluster {
    pub fn body(self, path: &str, body: impl ToString) -> Self {
        self.with(path, Answer::Body(body.to_string()))
    }

    pub fn list(self, path: &str, items: impl IntoIterator<Item = Value>) -> Self {
        self.with(path, Answer::List(items.into_iter().collect()))
    }

    pub fn refuse(self, path: &str, code: u16) -> Self {
        self.with(path, Answer::Refusal(code))
    }

    pub fn hang(self, path: &str) -> Self {
        self.with(path, Answer::Silence)
    }

    /// Makes access reviews say no for a resource, such as `pods/resize`.
    pub fn deny(mut self, resource: &'static str) -> Self {
        self.denied.push(resource);
        self
    }

    /// Shows `check` the result of each patch, before it is stored.
    pub fn admission(mut self, check: Admission) -> Self {
        self.admission = Some(check);
        self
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
        Some(match self.answers.get(path) {
            Some(Answer::Body(_)) if method == Method::PATCH => self.patch(path, body),
            Some(Answer::Body(body)) => (200, body.clone()),
            Some(Answer::List(items)) => page(items, uri.query().unwrap_or_default()),
            Some(Answer::Refusal(code)) => failure(*code, REFUSAL),
            Some(Answer::Silence) => return None,
            None if method == Method::POST => self.review(body.clone()),
            None => failure(404, REFUSAL),
        })
    }

    fn patch(&mut self, path: &str, patch: &Value) -> Reply {
        let mut object = self.object(path);
        if patch.is_array() {
            let operations: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
            if let Err(error) = json_patch::patch(&mut object, &operations) {
                return failure(422, &error.to_string());
            }
        } else {
            json_patch::merge(&mut object, patch);
        }
        if let Some(message) = self.admission.and_then(|check| check(&object)) {
            return failure(403, &message);
        }
        let version = &mut object["metadata"]["resourceVersion"];
        let next = version.as_str().unwrap().parse::<u64>().unwrap() + 1;
        *version = next.to_string().into();
        let stored = Answer::Body(object.to_string());
        self.answers.insert(path.into(), stored);
        (200, object.to_string())
    }

    fn review(&self, mut review: Value) -> Reply {
        let field = |name: &str| review["spec"]["resourceAttributes"][name].as_str().unwrap();
        let resource = format!("{}/{}", field("resource"), field("subresource"));
        review["status"] =
            json!({"allowed": !self.denied.contains(&resource.trim_end_matches('/'))});
        (201, review.to_string())
    }
}

fn failure(code: u16, message: &str) -> Reply {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": message});
    (code, status.to_string())
}

/// Of the selectors, only those that test a field for equality are applied.
fn page(items: &[Value], query: &str) -> Reply {
    let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let number = |name: &str| query.get(name).map(|text| text.parse::<usize>().unwrap());
    let fields = query.get("fieldSelector").map_or("", |text| text.as_ref());
    let is_selected = |item: &&Value| {
        fields
            .split(',')
            .filter_map(|term| term.split_once('='))
            .filter(|(field, _)| !field.ends_with('!'))
            .all(|(field, value)| field.split('.').fold(*item, |at, key| &at[key]) == value)
    };
    let chosen: Vec<&Value> = items.iter().filter(is_selected).collect();
    let start = number("continue").unwrap_or(0);
    let limit = number("limit").expect("every list is paged");
    let end = chosen.len().min(start + limit);
    let token = (end < chosen.len()).then(|| end.to_string());
    let list = json!({"metadata": {"continue": token}, "items": chosen[start..end]});
    (200, list.to_string())
}
