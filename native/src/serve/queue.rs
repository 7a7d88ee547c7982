//! Bounds the requests that wait and run, and ends the work of a client that has left.

use std::pin::pin;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures::future::{Either, select};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Server;
use super::failure::{Failure, Outcome};

/// Enough that the device always has several requests' windows to run together.
const RUNNING: usize = 8;

pub(super) struct Queue {
    size: usize,
    places: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

/// A place in the queue, which is taken before a request's body is read.
pub(super) struct Ticket {
    _place: OwnedSemaphorePermit,
    running: Arc<Semaphore>,
}

impl Queue {
    pub fn new(size: usize) -> Self {
        let size = size.min(Semaphore::MAX_PERMITS);
        Self { size, places: Semaphore::new(size).into(), running: Semaphore::new(RUNNING).into() }
    }

    pub fn len(&self) -> usize {
        self.size - self.places.available_permits()
    }
}

impl FromRequestParts<Arc<Server>> for Ticket {
    type Rejection = Failure;

    async fn from_request_parts(_: &mut Parts, server: &Arc<Server>) -> Outcome<Self> {
        let Queue { places, running, .. } = &server.queue;
        let busy = |_| {
            Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                "the server's queue is full; try again shortly",
            )
        };
        Ok(Self {
            _place: places.clone().try_acquire_owned().map_err(busy)?,
            running: running.clone(),
        })
    }
}

impl Ticket {
    /// Runs `job` on a thread of its own. Dropping this future drops the job at its next wait.
    pub async fn run<T: Send + 'static>(
        self,
        job: impl AsyncFnOnce() -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let turn = self.running.clone().acquire_owned().await;
        let (mut sender, receiver) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let outcome = match pollster::block_on(select(pin!(sender.closed()), pin!(job()))) {
                Either::Left(_) => None,
                Either::Right((outcome, _)) => Some(outcome),
            };
            drop((self, turn));
            outcome.map(|outcome| sender.send(outcome).is_ok())
        });
        receiver.await.map_err(|_| {
            Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the work stopped unexpectedly")
        })?
    }
}
