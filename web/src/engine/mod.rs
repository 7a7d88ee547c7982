//! The worker that loads the models and answers questions, with helpers when it runs on the CPU.

mod documents;
mod download;
mod helpers;
mod loading;
pub(crate) mod protocol;
mod requests;
mod state;

use crate::link;

/// Serves whoever started this worker, in the part that its name gives it.
pub fn start() {
    console_error_panic_hook::set_once();
    if link::scope().name() == helpers::NAME {
        helpers::serve();
    } else {
        let engine = state::Engine::default();
        link::serve(async move |request, caller| engine.handle(request, caller).await);
    }
}
