//! Averages of the outcomes, for each task and across tasks.

use std::collections::BTreeMap;
use std::fmt;

use h2s_core::ask::Structure;
use h2s_core::metrics::{Estimate, macro_mean};
use serde::Serialize;

use super::outcome::BlockAttention;
use super::{Outcome, Variant};
use crate::present;

/// `report.json`. `docs/evaluation.md` describes the fields.
#[derive(Serialize)]
pub struct Report {
    pub(super) model: String,
    pub(super) device: String,
    pub(super) runs: Vec<Run>,
    /// The first case whose attention was measured.
    pub(super) attention_example: Option<Vec<BlockAttention>>,
}

/// One variant at one limit on the output.
#[derive(Serialize)]
pub(super) struct Run {
    pub variant: Variant,
    pub max_tokens: usize,
    pub r#macro: Summary,
    pub tasks: BTreeMap<String, Summary>,
}

#[derive(Serialize)]
pub(super) struct Summary {
    pub cases: usize,
    pub score: Option<Estimate>,
    pub evidence_recall: Option<Estimate>,
    pub summary_rouge_l: Option<Estimate>,
    pub esq: Option<Estimate>,
    pub reward: Option<Estimate>,
    pub parsed: Option<Estimate>,
    pub attention_on_evidence: Option<Estimate>,
    pub quotes: usize,
    pub dropped_quotes: usize,
    pub too_long: usize,
    pub blocks_chosen: usize,
    pub cut: usize,
    pub prompt_tokens: usize,
    pub output_tokens: usize,
    pub seconds: f64,
}

impl Summary {
    fn new(tasks: &[&Vec<&Outcome>]) -> Self {
        let all = || tasks.iter().copied().flatten();
        let mean = |value: fn(&Outcome) -> Option<f64>| {
            macro_mean(&Vec::from_iter(
                tasks.iter().map(|task| task.iter().filter_map(|outcome| value(outcome)).collect()),
            ))
        };
        let sum = |value: fn(&Outcome) -> usize| all().map(|outcome| value(outcome)).sum();
        Self {
            cases: all().count(),
            score: mean(|outcome| Some(outcome.score)),
            evidence_recall: mean(|outcome| outcome.evidence_recall),
            summary_rouge_l: mean(|outcome| outcome.summary_rouge_l),
            esq: mean(|outcome| outcome.esq),
            reward: mean(|outcome| outcome.reward),
            parsed: mean(|outcome| Some((outcome.structure? != Structure::Missing).into())),
            attention_on_evidence: mean(|outcome| {
                let evidence = outcome.attention.as_ref()?.iter().filter(|block| block.is_evidence);
                evidence.map(|block| f64::from(block.share)).reduce(|a, b| a + b)
            }),
            quotes: sum(|outcome| outcome.quotes),
            dropped_quotes: sum(|outcome| outcome.dropped_quotes),
            too_long: sum(|outcome| outcome.too_long.into()),
            blocks_chosen: sum(|outcome| outcome.blocks_chosen.into()),
            cut: sum(|outcome| outcome.completion.is_cut.into()),
            prompt_tokens: sum(|outcome| outcome.completion.prompt_tokens),
            output_tokens: sum(|outcome| outcome.completion.output_tokens),
            seconds: all().map(|outcome| outcome.seconds).sum(),
        }
    }
}

impl Report {
    pub(super) fn new(model: &str, device: &str, outcomes: &[&Outcome]) -> Self {
        let mut runs = BTreeMap::<_, BTreeMap<&str, Vec<&Outcome>>>::new();
        for outcome in outcomes {
            let key = &outcome.key;
            runs.entry((key.variant, key.max_tokens))
                .or_default()
                .entry(&key.task)
                .or_default()
                .push(outcome);
        }
        let run = |((variant, max_tokens), tasks): (_, BTreeMap<&str, Vec<&Outcome>>)| Run {
            variant,
            max_tokens,
            r#macro: Summary::new(&Vec::from_iter(tasks.values())),
            tasks: tasks
                .iter()
                .map(|(task, outcomes)| ((*task).into(), Summary::new(&[outcomes])))
                .collect(),
        };
        let attention_example = outcomes.iter().find_map(|outcome| outcome.attention.clone());
        Self {
            model: model.into(),
            device: device.into(),
            runs: runs.into_iter().map(run).collect(),
            attention_example,
        }
    }

    /// A header, then a row for each run and task, and for the macro average of several tasks.
    pub(super) fn table(&self) -> Vec<[String; 12]> {
        let header = [
            "Variant",
            "Tokens",
            "Task",
            "Cases",
            "Score (95%)",
            "Recall",
            "ESQ",
            "Parsed",
            "Dropped",
            "Cut",
            "Chosen",
            "Too long",
        ];
        let mut rows = vec![header.map(String::from)];
        for run in &self.runs {
            let average = (run.tasks.len() > 1).then_some(("macro", &run.r#macro));
            for (task, summary) in
                run.tasks.iter().map(|(task, summary)| (task.as_str(), summary)).chain(average)
            {
                rows.push([
                    run.variant.to_string(),
                    run.max_tokens.to_string(),
                    task.replace(char::is_control, " "),
                    summary.cases.to_string(),
                    summary.score.map_or("-".into(), present::interval),
                    present::mean(summary.evidence_recall),
                    present::mean(summary.esq),
                    present::mean(summary.parsed),
                    format!(
                        "{} of {}",
                        summary.dropped_quotes,
                        summary.quotes + summary.dropped_quotes
                    ),
                    summary.cut.to_string(),
                    summary.blocks_chosen.to_string(),
                    summary.too_long.to_string(),
                ]);
            }
        }
        rows
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n{} on {}", present::text_table(&self.table()), self.model, self.device)
    }
}
