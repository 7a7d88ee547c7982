//! Keeps several calls to a solver under way.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

/// `work`'s result for each item, in order. Each of the threads has an `S` of its own. After a
/// failure no more items are begun.
pub fn map<T: Sync, S: Default, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&mut S, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let (mut state, mut done) = (S::default(), Vec::new());
        loop {
            let nth = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(nth) else { return anyhow::Ok(done) };
            done.push((
                nth,
                work(&mut state, item)
                    .inspect_err(|_| next.store(items.len(), Ordering::Relaxed))?,
            ));
        }
    };
    let mut done = std::thread::scope(|scope| {
        let others = Vec::from_iter((1..threads.min(items.len())).map(|_| scope.spawn(take_items)));
        let mut done = take_items()?;
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        anyhow::Ok(done)
    })?;
    done.sort_by_key(|(nth, _)| *nth);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
