//! Spreads CPU work over more workers. Each holds its own copy of the small models, since shared
//! memory would need cross-origin isolation.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use gloo::timers::future::TimeoutFuture;
use h2s_core::engine::device::Device;
use h2s_core::model::pack::{self, Role};
use h2s_core::model::{Model, Outputs, Runner, Sequence, split_batch};
use serde::{Deserialize, Serialize};

use crate::link::{self, Client, Replies, scope};

pub(super) const NAME: &str = "helper";
/// Each costs about 100 MB, which a phone with eight cores cannot spare eight times.
const MOST_HELPERS: usize = 3;
/// With several windows each, uneven windows even out.
const WINDOWS_PER_WORKER: usize = 4;

#[derive(Serialize, Deserialize)]
enum Task {
    Load(Role, #[serde(with = "serde_bytes")] Vec<u8>),
    Run(Role, Vec<Sequence>),
}

/// A helper's whole life.
pub(super) fn serve() {
    let models = RefCell::new(BTreeMap::new());
    link::serve(async move |task, caller| {
        match task {
            Task::Load(role, bytes) => {
                models
                    .borrow_mut()
                    .insert(role, Model::load(&pack::read(bytes.into())?, &Device::Cpu)?);
            }
            Task::Run(role, batch) => {
                let model =
                    models.borrow().get(&role).cloned().context("the model did not load")?;
                caller.send(&yielding(model.runner(), &batch).await?);
            }
        }
        Ok(())
    });
}

/// One for each further core, where workers can be started. Any that fail only cost speed.
pub(super) fn spawn() -> Vec<Client> {
    if js_sys::Reflect::has(&scope(), &"Worker".into()) != Ok(true) {
        return Vec::new();
    }
    let cores = scope().navigator().hardware_concurrency() as usize;
    (1..cores)
        .take(MOST_HELPERS)
        .flat_map(|_| Client::spawn(&scope().location().href(), NAME))
        .collect()
}

/// Runs a part of each batch here and the rest on the helpers, of which there may be none.
pub(super) struct Team {
    role: Role,
    local: Arc<dyn Runner>,
    /// Each with the call that loads its model, which dropping would cancel.
    helpers: Vec<(Client, Replies)>,
}

impl Team {
    pub fn new(role: Role, local: Arc<dyn Runner>, helpers: &[Client], pack: &[u8]) -> Self {
        let load = |helper: &Client| (helper.clone(), helper.call(&Task::Load(role, pack.into())));
        Self { role, local, helpers: helpers.iter().map(load).collect() }
    }
}

async fn yielding(runner: &dyn Runner, batch: &[Sequence]) -> h2s_core::Result<Vec<Vec<f32>>> {
    let mut outputs = Vec::new();
    for part in split_batch(batch, runner.batch_tokens()) {
        // Lets messages in, so that a new question cancels this one.
        TimeoutFuture::new(0).await;
        outputs.extend(runner.run(part).await?);
    }
    Ok(outputs)
}

impl Runner for Team {
    fn run<'a>(&'a self, batch: &'a [Sequence]) -> Outputs<'a> {
        Box::pin(async move {
            let shares = deal(batch, self.helpers.len() + 1);
            let inputs =
                |share: &[usize]| Vec::from_iter(share.iter().map(|&index| batch[index].clone()));
            let sent = self.helpers.iter().zip(&shares[1..]).map(|((helper, _), share)| {
                (!share.is_empty()).then(|| helper.call(&Task::Run(self.role, inputs(share))))
            });
            let replies: Vec<_> = [None].into_iter().chain(sent).collect();
            let mut outputs = vec![Vec::new(); batch.len()];
            for (share, reply) in shares.iter().zip(replies) {
                let reply = match reply {
                    Some(reply) => reply.only().await.ok(),
                    None => None,
                };
                // Our own share, or one that a helper failed at.
                let computed = match reply {
                    Some(computed) => computed,
                    None => yielding(&*self.local, &inputs(share)).await?,
                };
                share.iter().zip(computed).for_each(|(&index, output)| outputs[index] = output);
            }
            Ok(outputs)
        })
    }

    fn batch_tokens(&self) -> usize {
        match self.helpers.len() {
            0 => self.local.batch_tokens(),
            helpers => self.local.batch_tokens() * (helpers + 1) * WINDOWS_PER_WORKER,
        }
    }
}

/// Gives each sequence, longest first, to the worker with the fewest tokens so far.
fn deal(batch: &[Sequence], workers: usize) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..batch.len());
    order.sort_by_key(|&index| std::cmp::Reverse(batch[index].ids.len()));
    let mut shares = vec![(0, Vec::new()); workers];
    for index in order {
        let (tokens, share) =
            shares.iter_mut().min_by_key(|(tokens, _)| *tokens).expect("there is a worker");
        *tokens += batch[index].ids.len();
        share.push(index);
    }
    shares.into_iter().map(|(_, share)| share).collect()
}
