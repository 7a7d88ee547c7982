//! How each stage of a curriculum scores, beside the one before.

use std::collections::BTreeMap;
use std::fmt;

use h2s_core::ask::Structure;
use h2s_core::metrics::{Estimate, macro_mean};
use serde::Serialize;

use crate::eval::{Key, Outcome, Variant};
use crate::present;

/// A curriculum's `report.json`. `docs/training-h2s.md` describes the fields.
#[derive(Default, Serialize)]
pub struct Progression {
    rows: Vec<Row>,
    /// The last stage's rewards.
    #[serde(skip)]
    before: BTreeMap<Key, f64>,
}

#[derive(Serialize)]
struct Row {
    stage: String,
    variant: Variant,
    score: Option<Estimate>,
    parsed: Option<Estimate>,
    esq: Option<Estimate>,
    reward: Option<Estimate>,
    /// In reward over the stage before, case by case.
    gain: Option<Estimate>,
}

impl Progression {
    /// `outcomes` are in the order of their keys.
    pub(super) fn add(&mut self, stage: &str, outcomes: Vec<Outcome>) {
        for own in outcomes.chunk_by(|a, b| a.key.variant == b.key.variant) {
            let tasks = || own.chunk_by(|a, b| a.key.task == b.key.task);
            let mean = |value: &dyn Fn(&Outcome) -> Option<f64>| {
                macro_mean(&Vec::from_iter(
                    tasks().map(|task| task.iter().filter_map(value).collect()),
                ))
            };
            self.rows.push(Row {
                stage: stage.into(),
                variant: own[0].key.variant,
                score: mean(&|outcome| Some(outcome.score)),
                parsed: mean(&|outcome| Some((outcome.structure? != Structure::Missing).into())),
                esq: mean(&|outcome| outcome.esq),
                reward: mean(&|outcome| outcome.reward),
                gain: mean(&|outcome| Some(outcome.reward? - self.before.get(&outcome.key)?)),
            });
        }
        self.before = outcomes
            .into_iter()
            .filter_map(|outcome| Some((outcome.key, outcome.reward?)))
            .collect();
    }

    fn table(&self) -> Vec<[String; 7]> {
        let header =
            ["Stage", "Variant", "Score (95%)", "Parsed", "ESQ", "Reward", "Gain in reward (95%)"];
        let row = |row: &Row| {
            let [score, gain] = [row.score, row.gain]
                .map(|estimate| estimate.map_or("-".into(), present::interval));
            let [parsed, esq, reward] = [row.parsed, row.esq, row.reward].map(present::mean);
            [row.stage.clone(), row.variant.to_string(), score, parsed, esq, reward, gain]
        };
        [header.map(String::from)].into_iter().chain(self.rows.iter().map(row)).collect()
    }

    pub(super) fn page(&self) -> String {
        let bars = |title, value: fn(&Row) -> Option<Estimate>| {
            let labelled =
                |row: &Row| Some((format!("{}, {}", row.stage, row.variant), value(row)?));
            present::bars(title, &Vec::from_iter(self.rows.iter().filter_map(labelled)), [0.0, 1.0])
        };
        let body = present::html_table(&self.table())
            + &bars("Answer score", |row| row.score)
            + &bars("Reward", |row| row.reward);
        present::page(
            "The stages on the test records",
            "A gain is over the stage before, on the same records.",
            &body,
        )
    }
}

impl fmt::Display for Progression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&present::text_table(&self.table()))
    }
}
