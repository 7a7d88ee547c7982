//! Loads the models one after another, handing over a better highlighter after each.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use futures::future::{Either, select};
use h2s_core::engine::device::{Device, Preference};
use h2s_core::highlight::Highlighter;
use h2s_core::model::pack::{self, Entry, Role};
use h2s_core::model::{Checkpoint, Model};

use super::download::Shelf;
use super::helpers::{self, Team};
use super::protocol::{ModelState, ModelStatus, Setup, Status};
use super::state::{Engine, State};
use crate::link::{Caller, Client, Opaque, read_blob};

/// The caller hears of a download about once a megabyte.
const REPORT_BYTES: usize = 1 << 20;

impl State {
    pub fn lose_gpu(&mut self) {
        (self.device, self.built_in, self.embedder) = (None, None, None);
        (self.is_gpu_lost, self.is_settled) = (true, false);
        self.own.iter_mut().for_each(|(_, own)| *own = None);
    }

    fn settle(&mut self) {
        self.is_settled = true;
        self.generation += 1;
    }
}

impl Engine {
    /// Ends only with an error, since a GPU may be lost at any time.
    pub async fn load(&self, setup: &Setup, caller: Caller) -> Result<()> {
        let attempt = async |device| {
            self.load_on(device, setup, caller).await?;
            std::future::pending().await
        };
        let outcome: Result<()> = match select(
            self.until(|state| state.is_gpu_lost),
            pin!(attempt(setup.device)),
        )
        .await
        {
            Either::Left(_) => Ok(()),
            Either::Right((outcome, _)) => outcome,
        };
        let outcome = if outcome.is_ok() { attempt(Preference::Cpu).await } else { outcome };
        self.change(|state| {
            state.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
            state.settle();
        });
        outcome
    }

    async fn load_on(&self, preference: Preference, setup: &Setup, caller: Caller) -> Result<()> {
        let (choice, shelf) = futures::join!(Device::choose(preference), Shelf::open(&setup.packs));
        let (device, shelf) = (choice?.device, shelf?);
        let own = self.state().own.as_ref().map(|(checkpoint, _)| checkpoint.clone());
        self.change(|state| state.device = Some(device.clone()));
        own.map(|checkpoint| self.load_actor(checkpoint, &device)).transpose()?;

        let entries = Vec::from_iter(shelf.entries.iter().filter(|entry| entry.role <= setup.last));
        ensure!(!entries.is_empty(), "the list of models is empty");
        let waiting = |entry: &&Entry| ModelStatus {
            role: entry.role,
            bytes: entry.bytes,
            received: 0,
            state: ModelState::Loading,
            error: None,
        };
        let mut status = Status {
            models: entries.iter().map(waiting).collect(),
            fell_back: self.state().is_gpu_lost,
        };
        let helpers = if matches!(device, Device::Cpu) { helpers::spawn() } else { Vec::new() };
        for (nth, &entry) in entries.iter().enumerate() {
            if entry.role == Role::Accurate
                && setup.asks_first
                && !self.state().is_large_allowed
                && !shelf.has(entry).await
            {
                status.models[nth].state = ModelState::Withheld;
                caller.send(&status);
                self.change(State::settle);
                self.until(|state| state.is_large_allowed).await;
                self.change(|state| state.is_settled = false);
                status.models[nth].state = ModelState::Loading;
            }
            caller.send(&status);
            let report = |received: usize| {
                if received.abs_diff(status.models[nth].received) >= REPORT_BYTES {
                    status.models[nth].received = received;
                    caller.send(&status);
                }
            };
            let outcome = self.load_one(&shelf, entry, &device, &helpers, report).await;
            let outcome =
                outcome.with_context(|| format!("the {} model could not be loaded", entry.role));
            status.models[nth].state =
                if outcome.is_ok() { ModelState::Ready } else { ModelState::Failed };
            status.models[nth].error = outcome.as_ref().err().map(|error| format!("{error:#}"));
            caller.send(&status);
            if nth == 0 {
                outcome?;
            }
        }
        self.change(State::settle);
        shelf.drop_outdated().await;
        Ok(())
    }

    async fn load_one(
        &self,
        shelf: &Shelf,
        entry: &Entry,
        device: &Device,
        helpers: &[Client],
        report: impl FnMut(usize),
    ) -> Result<()> {
        let (role, (bytes, checkpoint)) = (entry.role, shelf.fetch(entry, report).await?);
        // The judge reads one window at a time, so copies of it would only take memory.
        let helpers = if role == Role::Accurate { &[] } else { helpers };
        let model = Model::load(&checkpoint, device)?
            .map_runner(|local| Team::new(role, local, helpers, &bytes));
        let better = match (self.state().built_in.clone(), role) {
            (_, Role::Fast) => Highlighter::new(model)?,
            (Some(highlighter), Role::Embedder) => highlighter.with_embedder(model)?,
            (Some(highlighter), Role::Accurate) => highlighter.with_judge(model)?,
            (None, _) => bail!("the list of models does not start with the fast one"),
        };
        self.change(|state| {
            state.built_in = Some(better);
            state.embedder =
                state.embedder.take().or((role == Role::Embedder).then(|| entry.file.clone()));
            state.generation += 1;
        });
        Ok(())
    }

    pub async fn use_actor(&self, file: Option<Opaque>) -> Result<()> {
        let Some(file) = file else {
            self.change(|state| (state.own, state.generation) = (None, state.generation + 1));
            return Ok(());
        };
        let checkpoint = pack::read(read_blob(&file).await?.into())?;
        self.until(|state| state.device.is_some() || state.is_settled).await;
        let device = self.state().device.clone();
        self.load_actor(checkpoint, &device.unwrap_or(Device::Cpu))
    }

    fn load_actor(&self, checkpoint: Checkpoint, device: &Device) -> Result<()> {
        let model = Model::load(&checkpoint, device)?
            .map_runner(|local| Team::new(Role::Fast, local, &[], &[]));
        let own = Some((checkpoint, Some(Highlighter::new(model)?)));
        self.change(|state| (state.own, state.generation) = (own, state.generation + 1));
        Ok(())
    }
}
