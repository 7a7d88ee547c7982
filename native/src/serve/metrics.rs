//! Counts, in Prometheus's text format. Nothing in them comes from a request but its route.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::Shared;

/// As nginx has it.
const CLIENT_LEFT: u16 = 499;

/// For each route and status, how many requests there were and how long they took.
#[derive(Default)]
pub(super) struct Metrics(Mutex<BTreeMap<(String, u16), (u64, f64)>>);

/// Counts when it is dropped, which is all that happens when a client leaves.
struct Visit<'a> {
    metrics: &'a Metrics,
    route: MatchedPath,
    status: u16,
    start: Instant,
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let mut all = self.metrics.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (count, seconds) = all.entry((self.route.as_str().into(), self.status)).or_default();
        *count += 1;
        *seconds += self.start.elapsed().as_secs_f64();
    }
}

pub(super) async fn count(
    State(server): Shared,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let mut visit =
        Visit { metrics: &server.metrics, route, status: CLIENT_LEFT, start: Instant::now() };
    let response = next.run(request).await;
    visit.status = response.status().as_u16();
    drop(visit);
    response
}

pub(super) async fn show(State(server): Shared) -> String {
    let mut text = format!(
        "# TYPE h2s_queued_requests gauge\nh2s_queued_requests {}\n\
         # TYPE h2s_index_cache_bytes gauge\nh2s_index_cache_bytes {}\n\
         # TYPE h2s_request_seconds summary\n",
        server.queue.len(),
        server.indexes.bytes()
    );
    for ((route, status), (count, seconds)) in
        &*server.metrics.0.lock().unwrap_or_else(PoisonError::into_inner)
    {
        let labels = format!("{{route=\"{route}\",status=\"{status}\"}}");
        text += &format!(
            "h2s_request_seconds_count{labels} {count}\nh2s_request_seconds_sum{labels} {seconds:.3}\n"
        );
    }
    text
}
