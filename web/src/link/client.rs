//! The caller's end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use gloo::events::{EventListener, EventListenerOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsCast;
use web_sys::{ErrorEvent, Event, MessageEvent, Worker, WorkerOptions, WorkerType};

use super::{Call, Opaque, Reply, js_error};

/// A worker, which ends with the last of its clones and of their calls.
#[derive(Clone)]
pub struct Client(Rc<RefCell<Line>>);

struct Line {
    worker: Worker,
    calls: u32,
    open: BTreeMap<u32, UnboundedSender<Result<Opaque>>>,
    /// Until the worker listens.
    backlog: Option<Vec<Call>>,
    death: Option<String>,
    _listeners: [EventListener; 2],
}

/// A call, which is cancelled when this is dropped.
pub struct Replies {
    pub id: u32,
    client: Client,
    items: UnboundedReceiver<Result<Opaque>>,
}

impl Client {
    pub fn spawn(script: &str, name: &str) -> Result<Self> {
        let options = WorkerOptions::new();
        options.set_name(name);
        options.set_type(WorkerType::Module);
        let worker = Worker::new_with_options(script, &options).map_err(js_error)?;
        Ok(Self(Rc::new_cyclic(|line: &Weak<RefCell<Line>>| {
            let listen = |kind: &'static str, hear: fn(&mut Line, &Event)| {
                let (line, options) =
                    (line.clone(), EventListenerOptions::enable_prevent_default());
                EventListener::new_with_options(&worker, kind, options, move |event| {
                    line.upgrade().into_iter().for_each(|line| hear(&mut line.borrow_mut(), event))
                })
            };
            let _listeners = [listen("message", Line::receive), listen("error", Line::die)];
            RefCell::new(Line {
                worker,
                calls: 0,
                open: BTreeMap::new(),
                backlog: Some(Vec::new()),
                death: None,
                _listeners,
            })
        })))
    }

    /// Sends the request at once, not when a reply is awaited.
    pub fn call(&self, request: &impl Serialize) -> Replies {
        let (mut line, (sender, items)) = (self.0.borrow_mut(), mpsc::unbounded());
        line.calls += 1;
        let id = line.calls;
        match &line.death {
            Some(cause) => drop(sender.unbounded_send(Err(anyhow!(cause.clone())))),
            None => {
                line.open.insert(id, sender);
                line.send(Call::Start(id, Opaque::of(request)));
            }
        }
        Replies { id, client: self.clone(), items }
    }
}

impl Line {
    fn send(&mut self, call: Call) {
        match &mut self.backlog {
            Some(backlog) => backlog.push(call),
            None => {
                self.worker.post_message(&Opaque::of(&call).0).expect("plain data can be cloned")
            }
        }
    }

    fn receive(&mut self, event: &Event) {
        let (sender, item) = match Opaque(event.unchecked_ref::<MessageEvent>().data()).decode() {
            Ok(Reply::Item(id, item)) => (self.open.get(&id).cloned(), Some(Ok(item))),
            Ok(Reply::End(id, error)) => {
                (self.open.remove(&id), error.map(|cause| Err(anyhow!(cause))))
            }
            Ok(Reply::Listening) => {
                return self.backlog.take().into_iter().flatten().for_each(|call| self.send(call));
            }
            Err(_) => return self.die(event),
        };
        sender.zip(item).map(|(sender, item)| sender.unbounded_send(item).ok());
    }

    fn die(&mut self, event: &Event) {
        event.prevent_default();
        let cause = event
            .dyn_ref::<ErrorEvent>()
            .map_or("its script did not load".into(), ErrorEvent::message);
        let cause =
            self.death.insert(format!("a worker stopped, perhaps for lack of memory ({cause})"));
        for sender in std::mem::take(&mut self.open).into_values() {
            sender.unbounded_send(Err(anyhow!(cause.clone()))).ok();
        }
        self.worker.terminate();
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}

impl Replies {
    /// `None` once the call has ended well.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.items.next().await.map(|item| item?.decode()).transpose()
    }

    /// For a call with one reply.
    pub async fn only<T: DeserializeOwned>(mut self) -> Result<T> {
        self.next().await?.context("a worker gave no reply")
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        let mut line = self.client.0.borrow_mut();
        if line.open.remove(&self.id).is_some() {
            line.send(Call::Cancel(self.id));
        }
    }
}
