//! An evaluation's folder, from which an interrupted run goes on.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::Value;

use super::{Key, Outcome, Report, html};
use crate::journal::Journal;

/// The outcomes so far. While it is open, no other run can use its folder.
pub struct Folder(Mutex<Results>);

/// The journal, and each key's place in it.
type Results = (Journal<Outcome>, BTreeMap<Key, usize>);

impl Folder {
    /// Opens the folder of an earlier run with the same `settings`, or starts one.
    /// With `is_dry`, nothing is written.
    pub fn open(path: &Path, settings: Value, is_dry: bool) -> Result<Self> {
        let journal = Journal::<Outcome>::open(path, "results.jsonl", settings, is_dry)?;
        let places = journal.entries().iter().map(|outcome| outcome.key.clone()).zip(0..).collect();
        Ok(Self(Mutex::new((journal, places))))
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.results().1.contains_key(key)
    }

    pub(super) fn add(&self, outcome: Outcome) -> Result<()> {
        let ((journal, places), key) = (&mut *self.results(), outcome.key.clone());
        journal.add(outcome)?;
        places.insert(key, journal.entries().len() - 1);
        Ok(())
    }

    /// Everything in it, by key.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let (journal, places) = &*self.results();
        places.values().map(|&place| journal.entries()[place].clone()).collect()
    }

    /// Sums up these runs, and writes `report.json` and `report.html`.
    pub fn report(
        &self,
        model: &str,
        device: &str,
        keys: impl IntoIterator<Item = Key>,
    ) -> Result<Report> {
        let (journal, places) = &*self.results();
        let outcomes =
            keys.into_iter().filter_map(|key| Some(&journal.entries()[*places.get(&key)?]));
        let report = Report::new(model, device, &Vec::from_iter(outcomes));
        journal.write_beside("report.json", &serde_json::to_vec_pretty(&report)?)?;
        journal.write_beside("report.html", html::page(&report).as_bytes())?;
        Ok(report)
    }

    fn results(&self) -> MutexGuard<'_, Results> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
