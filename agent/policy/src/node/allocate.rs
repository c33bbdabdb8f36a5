//! One round of the arbiter: takes stock of the node, then meets the pods' claims.

use std::cmp::Reverse;
use std::time::Duration;

use crate::arbiter::{Account, Arbiter, Claim};
use crate::demand::SMALLEST_STEP;
use crate::outlook::Room;
use crate::reserve::Reserve;
use crate::sample::NodeSample;
use crate::units::{Bytes, PodUid};

use super::{Node, Survey};

/// A new claim or booking starts a round at once, so these only follow the node's real memory.
const PERIOD: Duration = Duration::from_secs(10);
const PERIOD_WHEN_FULL: Duration = Duration::from_secs(1);
/// While a container is waiting for memory that is on its way back.
const URGENT_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug)]
struct Request {
    pod: PodUid,
    container: usize,
    claim: Claim,
    grant: Bytes,
}

impl Node {
    pub(super) fn allocate(&mut self, memory: NodeSample) {
        let now = self.now;
        self.survey = Survey::Asked;
        let mut period = PERIOD;
        if let Some(node) = self.view {
            let (pods, idle) = self.take_stock();
            let reserve = self.reserve.as_ref().map_or(Bytes::ZERO, Reserve::spare);
            if pods.returning > Bytes::ZERO {
                self.outlook.freed_at = Some(now);
            }
            let arbiter = Arbiter {
                node,
                memory,
                pods,
                reserve,
            };
            let requests = self.requests(&arbiter);
            self.waiting = requests.iter().map(|request| request.pod.clone()).collect();
            let granted = self.grant(&arbiter, &requests);
            self.room = arbiter.room(Bytes::ZERO) - granted;

            let unmet: Bytes = requests
                .iter()
                .map(|request| request.claim.need() - request.grant)
                .sum();
            let in_sight = arbiter.room(pods.idle + pods.returning) - granted;
            let room = if in_sight >= SMALLEST_STEP {
                Room::Left
            } else {
                Room::Full
            };
            if room == Room::Full {
                period = PERIOD_WHEN_FULL;
                for request in requests
                    .iter()
                    .filter(|request| request.grant == Bytes::ZERO)
                {
                    self.update(&request.pod, |pod, _, out| {
                        pod.tell_node_full(now, request.container, out)
                    });
                }
            } else if unmet > Bytes::ZERO {
                let asked: Bytes =
                    requests.iter().map(|request| request.grant).sum::<Bytes>() + unmet;
                self.recall(&arbiter, idle, asked);
                period = URGENT_PERIOD;
            }
            if room != self.outlook.room {
                self.outlook.room = room;
                self.advance_all();
            }
            if let Some(reserve) = self
                .reserve
                .as_mut()
                .filter(|_| self.outlook.outage.is_none())
            {
                let unbooked = if requests.is_empty() {
                    arbiter.unbooked()
                } else {
                    Bytes::ZERO
                };
                reserve.advance(now, self.outlook.config.reserve, unbooked, &mut self.out);
            }
        }
        self.survey = Survey::Due(now.next_tick(period));
    }

    /// The node's account, and each pod that has idle raises, with their size.
    fn take_stock(&self) -> (Account, Vec<(Bytes, PodUid)>) {
        let (mut total, mut idle) = (Account::default(), Vec::new());
        for (uid, booking) in &self.bookings {
            let account = match self.pods.get(uid) {
                Some(managed) => managed.pod.account(self.now, &self.outlook),
                None => Account {
                    booked: booking.booked,
                    ..Account::default()
                },
            };
            if account.idle > Bytes::ZERO {
                idle.push((account.idle, uid.clone()));
            }
            total += account;
        }
        (total, idle)
    }

    fn requests(&self, arbiter: &Arbiter) -> Vec<Request> {
        let mut requests = Vec::new();
        for (uid, managed) in &self.pods {
            let claims = managed.pod.claims(self.now, &self.outlook).into_iter();
            requests.extend(claims.map(|(container, claim)| Request {
                pod: uid.clone(),
                container,
                claim,
                grant: Bytes::ZERO,
            }));
        }
        let claims: Vec<Claim> = requests.iter().map(|request| request.claim).collect();
        for (request, grant) in requests.iter_mut().zip(arbiter.share(&claims)) {
            request.grant = grant;
        }
        requests
    }

    /// Sends the raises, unless the reserve has to make room first. Returns how much was sent.
    fn grant(&mut self, arbiter: &Arbiter, requests: &[Request]) -> Bytes {
        let now = self.now;
        let total: Bytes = requests.iter().map(|request| request.grant).sum();
        let overdraft = arbiter.overdraft(
            requests
                .iter()
                .map(|request| request.grant - request.claim.prepaid)
                .sum(),
        );
        match &mut self.reserve {
            Some(reserve) if reserve.is_calling() => return Bytes::ZERO,
            Some(reserve) if overdraft > Bytes::ZERO => {
                self.outlook.freed_at = Some(now);
                reserve.hand_over(now, overdraft, &mut self.out);
                return Bytes::ZERO;
            }
            _ => {}
        }
        for of_pod in requests.chunk_by(|a, b| a.pod == b.pod) {
            let granted = of_pod.iter().filter(|request| request.grant > Bytes::ZERO);
            let grants: Vec<(usize, Bytes)> = granted
                .map(|request| (request.container, request.grant))
                .collect();
            if !grants.is_empty() {
                self.waiting.remove(&of_pod[0].pod);
                self.update(&of_pod[0].pod, |pod, outlook, out| {
                    pod.raise(now, &grants, outlook, out)
                });
            }
        }
        total
    }

    /// Calls idle raises back, the largest first, until there will be room for `asked`.
    fn recall(&mut self, arbiter: &Arbiter, mut idle: Vec<(Bytes, PodUid)>, asked: Bytes) {
        let now = self.now;
        let mut freed = arbiter.pods.returning;
        idle.sort_by_key(|(size, _)| Reverse(*size));
        for (size, uid) in idle {
            if arbiter.room(freed) >= asked {
                break;
            }
            self.update(&uid, |pod, outlook, out| {
                pod.give_back_early(now, outlook, out)
            });
            freed += size;
        }
    }
}
