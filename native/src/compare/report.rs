//! Each arm beside the plain prompt, and what follows from that.

use std::collections::HashMap;
use std::fmt;

use h2s_core::metrics::{Estimate, macro_mean};
use serde::Serialize;

use super::{Arm, Outcome, Way};
use crate::present;

/// `report.json`. `docs/compare.md` describes the fields.
#[derive(Serialize)]
pub struct Report {
    solver: String,
    cases: usize,
    arms: Vec<Summary>,
    /// A place in `arms`.
    recommended: usize,
    recommendation: String,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    arm: Arm,
    score: Estimate,
    /// Over the plain prompt, case by case.
    gain: Estimate,
    prompt_tokens: usize,
    output_tokens: usize,
    too_long: usize,
}

impl Report {
    /// `outcomes` has every one of `arms` for each of the `cases`, of which there is at least one.
    pub(super) fn new(solver: &str, arms: &[Arm], cases: usize, outcomes: &[Outcome]) -> Self {
        let by_key = HashMap::<_, _>::from_iter(
            outcomes.iter().map(|outcome| ((&outcome.arm, outcome.case), outcome)),
        );
        let summary = |arm: &Arm| {
            let own = Vec::from_iter((0..cases).map(|case| by_key[&(arm, case)]));
            let mean = |value: &dyn Fn(&Outcome) -> f64| {
                macro_mean(&[own.iter().map(|outcome| value(outcome)).collect()])
                    .expect("there is a case")
            };
            Summary {
                arm: arm.clone(),
                score: mean(&|outcome| outcome.grade.score),
                gain: mean(&|outcome| {
                    outcome.grade.score - by_key[&(&arms[0], outcome.case)].grade.score
                }),
                prompt_tokens: own.iter().map(|outcome| outcome.grade.prompt_tokens).sum(),
                output_tokens: own.iter().map(|outcome| outcome.grade.output_tokens).sum(),
                too_long: own.iter().filter(|outcome| outcome.too_long).count(),
            }
        };
        let arms = Vec::from_iter(arms.iter().map(summary));
        let (recommended, recommendation) = recommend(&arms, cases);
        Self { solver: solver.into(), cases, arms, recommended, recommendation }
    }

    fn table(&self) -> Vec<[String; 6]> {
        let header = [
            "Prompt",
            "Score (95%)",
            "Gain over plain (95%)",
            "Tokens read",
            "Written",
            "Too long",
        ];
        let row = |(nth, summary): (usize, &Summary)| {
            [
                summary.arm.to_string(),
                present::interval(summary.score),
                if nth == 0 { "-".into() } else { present::interval(summary.gain) },
                (summary.prompt_tokens / self.cases).to_string(),
                (summary.output_tokens / self.cases).to_string(),
                summary.too_long.to_string(),
            ]
        };
        [header.map(String::from)]
            .into_iter()
            .chain(self.arms.iter().enumerate().map(row))
            .collect()
    }

    fn caption(&self) -> String {
        format!(
            "{} on {} questions; tokens are means. {}",
            self.solver, self.cases, self.recommendation
        )
    }

    pub(super) fn page(&self) -> String {
        let gains = Vec::from_iter(
            self.arms[1..].iter().map(|summary| (summary.arm.to_string(), summary.gain)),
        );
        let body = present::html_table(&self.table())
            + &present::bars("Gain over the plain prompt", &gains, [0.0; 2]);
        present::page("Does marked evidence help?", &self.caption(), &body)
    }
}

/// Of the arms that are surely better than the plain prompt, the best. Random marks are only a control.
fn recommend(arms: &[Summary], cases: usize) -> (usize, String) {
    /// With fewer, a bootstrap interval is too narrow to trust.
    const LEAST_CASES: usize = 20;
    if cases < LEAST_CASES {
        return (0, format!("That is too few to choose by; use at least {LEAST_CASES}."));
    }
    let rivals = Vec::from_iter(
        arms.iter().enumerate().skip(1).filter(|(_, summary)| summary.arm.way != Way::Random),
    );
    let better = rivals.iter().filter(|(_, summary)| summary.gain.low > 0.0);
    let Some((nth, Summary { arm, gain, .. })) =
        better.max_by(|a, b| a.1.gain.mean.total_cmp(&b.1.gain.mean))
    else {
        return (0, "Keep the plain prompt: nothing here is surely better.".into());
    };
    let how = arm.options().map_or(String::new(), |options| format!(" (highlight {options})"));
    let caveat = if rivals.len() > 1 {
        " The best of several looks better than it is, so confirm it on other questions."
    } else {
        ""
    };
    (*nth, format!("Use {arm}{how}: it gains {}.{caveat}", present::interval(*gain)))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n{}", present::text_table(&self.table()), self.caption())
    }
}
