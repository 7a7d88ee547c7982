//! The worker's end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use futures::future::{AbortHandle, abortable};
use gloo::events::EventListener;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsCast;
use web_sys::MessageEvent;

use super::{Call, Opaque, Reply, scope};

/// Whoever made a call.
#[derive(Clone, Copy)]
pub struct Caller {
    pub id: u32,
}

impl Caller {
    pub fn send(self, item: &impl Serialize) {
        post(&Reply::Item(self.id, Opaque::of(item)));
    }
}

fn post(reply: &Reply) {
    scope().post_message(&Opaque::of(reply).0).expect("plain data can be cloned");
}

/// Starts `handle` on each call, in their order. Cancelling a call drops its future.
pub fn serve<Request: DeserializeOwned + 'static>(
    handle: impl AsyncFn(Request, Caller) -> Result<()> + 'static,
) {
    let (handle, running) =
        (Rc::new(handle), Rc::new(RefCell::new(BTreeMap::<u32, AbortHandle>::new())));
    let hear =
        move |event: &web_sys::Event| match Opaque(event.unchecked_ref::<MessageEvent>().data())
            .decode()
        {
            Ok(Call::Start(id, request)) => {
                let (handle, running) = (handle.clone(), running.clone());
                let (work, abort) =
                    abortable(async move { handle(request.decode()?, Caller { id }).await });
                running.borrow_mut().insert(id, abort);
                wasm_bindgen_futures::spawn_local(async move {
                    if let Ok(outcome) = work.await {
                        running.borrow_mut().remove(&id);
                        post(&Reply::End(id, outcome.err().map(|error| format!("{error:#}"))));
                    }
                });
            }
            Ok(Call::Cancel(id)) => {
                running.borrow_mut().remove(&id).iter().for_each(AbortHandle::abort)
            }
            Err(error) => gloo::console::error!("A message was not understood:", error.to_string()),
        };
    EventListener::new(&scope(), "message", hear).forget();
    post(&Reply::Listening);
}
