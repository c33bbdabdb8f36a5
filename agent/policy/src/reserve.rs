//! The reserve pod: its request shrinks when a raise needs the room, and refills afterwards.

use std::time::Duration;

use crate::demand::SMALLEST_STEP;
use crate::message::{Call, CallKind, Outcome, Step, Topic};
use crate::outbox::Outbox;
use crate::retry::Failures;
use crate::units::{Bytes, Moment, Resources};
use crate::view::{ContainerView, MemorySpec, PodView};

/// A request cannot be removed, and the idle process needs a little.
const SMALLEST_REQUEST: Bytes = Bytes::mib(4);
/// A burst that has just been fed usually asks again.
const REFILL_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Idle,
    Calling,
    BackingOff(Moment),
}

#[derive(Debug)]
pub(crate) struct Reserve {
    view: PodView,
    state: State,
    failures: Failures,
    refill_at: Moment,
}

impl Reserve {
    pub(crate) fn new(view: PodView) -> Self {
        Self {
            view,
            state: State::Idle,
            failures: Failures::default(),
            refill_at: Moment::default(),
        }
    }

    pub(crate) fn view(&self) -> &PodView {
        &self.view
    }

    pub(crate) fn handle_view(&mut self, view: PodView) {
        self.view = view;
    }

    fn container(&self) -> Option<(&ContainerView, &MemorySpec)> {
        let container = self.view.containers.first()?;
        Some((container, container.memory.as_ref()?))
    }

    pub(crate) fn request(&self) -> Bytes {
        self.container()
            .map_or(Bytes::ZERO, |(_, memory)| memory.resources.request)
    }

    /// While a call is under way, the books are not what they seem.
    pub(crate) fn is_calling(&self) -> bool {
        self.state == State::Calling
    }

    pub(crate) fn spare(&self) -> Bytes {
        match self.state {
            State::BackingOff(_) => Bytes::ZERO,
            // The kubelet is not taking this pod's changes.
            _ if self.view.pending.is_some() => Bytes::ZERO,
            _ => self.request() - SMALLEST_REQUEST,
        }
    }

    pub(crate) fn hand_over(&mut self, now: Moment, amount: Bytes, out: &mut Outbox) {
        self.refill_at = now + REFILL_AFTER;
        self.set_request(self.request() - amount, out);
    }

    /// `unbooked` is the room in the books that no container is asking for.
    pub(crate) fn advance(&mut self, now: Moment, full: Bytes, unbooked: Bytes, out: &mut Outbox) {
        match self.state {
            State::Calling => return,
            State::BackingOff(until) if now < until => return,
            _ => self.state = State::Idle,
        }
        let request = self.request();
        let allocated = self
            .container()
            .and_then(|(container, _)| container.status.allocated);
        let refilled = full.min(request + unbooked.floor_mib());
        if let Some(allocated) =
            allocated.filter(|allocated| self.view.pending.is_some() && *allocated < request)
        {
            // Another pod took the room first, and an open resize would block it in the books.
            self.refill_at = now + REFILL_AFTER * 6;
            self.set_request(allocated, out);
        } else if now >= self.refill_at
            && request < full
            && refilled >= full.min(request + SMALLEST_STEP)
        {
            self.set_request(refilled, out);
        }
    }

    fn set_request(&mut self, request: Bytes, out: &mut Outbox) {
        let Some((container, memory)) = self.container() else {
            return;
        };
        let step = Step::new(
            container,
            memory,
            Resources {
                request,
                ..memory.resources
            },
        );
        let message = format!("reserve goes from {} to {request}", step.from.request);
        out.call(&self.view.id, Call::Resize(vec![step]));
        out.log(&self.view.id, None, Topic::Patched, message);
        self.state = State::Calling;
    }

    pub(crate) fn handle_outcome(
        &mut self,
        now: Moment,
        call: CallKind,
        outcome: &Outcome,
        out: &mut Outbox,
    ) {
        self.state = match (call, outcome) {
            (CallKind::Resize, Outcome::Done(_)) => {
                self.failures = Failures::default();
                State::Idle
            }
            // The patch may have landed, or its `test` may have met a stale view.
            (CallKind::Resize, Outcome::Failed(_) | Outcome::Invalid(_)) => {
                out.call(&self.view.id, Call::Fetch);
                State::Calling
            }
            (CallKind::Resize, _) => State::BackingOff(now + self.failures.pause_after_refusal()),
            _ => {
                let until = now + self.failures.pause_after_error();
                if self.failures.is_outage() {
                    State::BackingOff(until)
                } else {
                    State::Idle
                }
            }
        };
    }
}
