//! A request to stop, which a run heeds between its steps.

use std::sync::atomic::{AtomicBool, Ordering};

/// Shared by a run and whatever may interrupt it.
#[derive(Default)]
pub struct Stop {
    is_asked: AtomicBool,
    is_heeded: AtomicBool,
}

/// While it lives, a run is heeding its [`Stop`].
pub(super) struct Heeding<'a>(&'a Stop);

impl Stop {
    /// Asks the run to stop. False if there is none to wait for, or it had been asked already.
    pub fn ask(&self) -> bool {
        !self.is_asked.swap(true, Ordering::SeqCst) && self.is_heeded.load(Ordering::SeqCst)
    }

    /// Whether anything has asked.
    pub fn is_asked(&self) -> bool {
        self.is_asked.load(Ordering::SeqCst)
    }

    pub(super) fn heed(&self) -> Heeding<'_> {
        self.is_heeded.store(true, Ordering::SeqCst);
        Heeding(self)
    }
}

impl Drop for Heeding<'_> {
    fn drop(&mut self) {
        self.0.is_heeded.store(false, Ordering::SeqCst);
    }
}
