//! What the engine's calls share, and how they wait for each other.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::{Poll, Waker};

use futures::lock::{Mutex, MutexGuard};
use h2s_core::engine::device::Device;
use h2s_core::highlight::Highlighter;
use h2s_core::model::Checkpoint;

use super::documents::Opened;

#[derive(Default)]
pub(super) struct Engine {
    state: RefCell<State>,
    sleepers: RefCell<Vec<Waker>>,
    /// The models do one thing at a time.
    pub busy: Mutex<()>,
}

#[derive(Default)]
pub(super) struct State {
    pub device: Option<Device>,
    pub built_in: Option<Highlighter>,
    /// The embedder's pack, once it has loaded.
    pub embedder: Option<String>,
    /// The user's actor. Its checkpoint is kept in case the device changes.
    pub own: Option<(Checkpoint, Option<Highlighter>)>,
    /// Counts the changes that would give a question another answer.
    pub generation: u32,
    /// Whether no built-in model is on its way.
    pub is_settled: bool,
    pub failure: Option<String>,
    pub is_large_allowed: bool,
    pub is_gpu_lost: bool,
    /// How many questions wait or run. Indexing ahead gives way to them.
    pub questions: usize,
    pub documents: BTreeMap<u32, Rc<Opened>>,
}

impl State {
    pub fn highlighter(&self) -> Option<&Highlighter> {
        self.own.as_ref().map_or(self.built_in.as_ref(), |(_, own)| own.as_ref())
    }

    pub fn is_final(&self) -> bool {
        self.own.as_ref().map_or(self.is_settled, |(_, own)| own.is_some())
    }
}

/// Changes the state when it is dropped, as it is when its call is cancelled.
pub(super) struct Undo<'a, F: Fn(&mut State)>(pub &'a Engine, pub F);

impl<F: Fn(&mut State)> Drop for Undo<'_, F> {
    fn drop(&mut self) {
        self.0.change(&self.1);
    }
}

impl Engine {
    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.borrow_mut());
        self.sleepers.take().into_iter().for_each(Waker::wake);
    }

    pub fn until(
        &self,
        holds: impl Fn(&State) -> bool + Unpin,
    ) -> impl Future<Output = ()> + Unpin {
        std::future::poll_fn(move |context| {
            if holds(&self.state()) {
                return Poll::Ready(());
            }
            let mut sleepers = self.sleepers.borrow_mut();
            if !sleepers.iter().any(|known| known.will_wake(context.waker())) {
                sleepers.push(context.waker().clone());
            }
            Poll::Pending
        })
    }

    /// The models, for as long as this is held.
    pub async fn turn(&self) -> (MutexGuard<'_, ()>, impl Drop) {
        self.change(|state| state.questions += 1);
        let undo = Undo(self, |state: &mut State| state.questions -= 1);
        (self.busy.lock().await, undo)
    }
}
