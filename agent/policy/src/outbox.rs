//! The queue of actions.

use std::collections::VecDeque;

use crate::message::{Action, Call, Event, Note, Reason, Topic};
use crate::text::printable;
use crate::view::PodRef;

/// The API server's limit for an Event's message is 1024 bytes.
const LONGEST_MESSAGE: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Outbox(VecDeque<Action>);

impl Outbox {
    pub(crate) fn push(&mut self, action: Action) {
        self.0.push_back(action);
    }

    pub(crate) fn pop(&mut self) -> Option<Action> {
        self.0.pop_front()
    }

    pub(crate) fn call(&mut self, pod: &PodRef, call: Call) {
        self.push(Action::Call(pod.clone(), call));
    }

    pub(crate) fn event(
        &mut self,
        pod: &PodRef,
        container: Option<&str>,
        reason: Reason,
        message: &str,
    ) {
        let event = Event {
            reason,
            container: container.map(String::from),
            message: printable(message, LONGEST_MESSAGE),
        };
        self.push(Action::Event(pod.clone(), event));
    }

    pub(crate) fn log(
        &mut self,
        pod: &PodRef,
        container: Option<&str>,
        topic: Topic,
        message: String,
    ) {
        self.push(Action::Log(Note::new(topic, message).about(pod, container)));
    }

    pub(crate) fn log_node(&mut self, message: String) {
        self.push(Action::Log(Note::new(Topic::Node, message)));
    }
}
