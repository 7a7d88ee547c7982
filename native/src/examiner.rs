//! Puts a record's question to a solver, and scores the reply.

use anyhow::{Result, ensure};
use h2s_core::document::Document;
use h2s_core::generate::{Message, Sampling};
use h2s_core::highlight::{Evidence, Question};
use h2s_core::metrics::Metric;
use h2s_core::render::Style;
use serde::{Deserialize, Serialize};

use crate::data::Record;
use crate::solver::{Completion, Solver};

const NO_ANSWER: &str = "unanswerable";
/// HiLight's Table 1 gives the rest to NDCG@10.
const HIT_SHARE: f64 = 0.7;

/// How a solver's work on a record is scored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Reward {
    /// ranking if the record has candidates, else its own metric, else f1-em
    Auto,
    /// The log-probability of the first answer; needs a local solver
    Likelihood,
    /// F1 over tokens
    F1,
    /// The mean of F1 and exact match
    F1Em,
    /// The same option: a letter, or a word such as yes
    Accuracy,
    /// 0.7 of HR@10 and 0.3 of NDCG@10
    Ranking,
}

impl Reward {
    /// The score of a written answer.
    pub fn of(self, answer: &str, record: &Record) -> f64 {
        let by = |metric: Metric| metric.score(answer, &record.answers, 1.0);
        match (self, record.metric) {
            (Self::Auto, _) if !record.candidates.is_empty() => Self::Ranking.of(answer, record),
            (Self::Auto, Some(metric)) => by(metric),
            (Self::F1, _) => by(Metric::F1),
            (Self::Accuracy, _) => by(Metric::Choice),
            (Self::Ranking, _) => {
                // A solver may copy a candidate's title after its id.
                let ids = Vec::from_iter(answer.lines().filter_map(|line| line.split(':').next()))
                    .join("\n");
                let ndcg = Metric::Ndcg.score(&ids, &record.answers, 1.0);
                HIT_SHARE * f64::from(ndcg > 0.0) + (1.0 - HIT_SHARE) * ndcg
            }
            _ => (by(Metric::F1) + by(Metric::Exact)) / 2.0,
        }
    }
}

/// The outcome of one call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grade {
    /// The reward.
    pub score: f64,
    /// What the solver wrote. Empty for a likelihood.
    pub answer: String,
    /// The tokens read.
    pub prompt_tokens: usize,
    /// The tokens written.
    pub output_tokens: usize,
}

/// A solver, with how it is asked and scored.
pub struct Examiner<'a> {
    /// Who answers.
    pub solver: &'a Solver,
    /// The most tokens in an answer.
    pub answer_tokens: usize,
    reward: Reward,
    /// Said of all records or none, so that it gives no answer away.
    may_be_unanswerable: bool,
}

impl<'a> Examiner<'a> {
    /// An examiner for these records.
    pub fn new<'r>(
        solver: &'a Solver,
        reward: Reward,
        answer_tokens: usize,
        mut records: impl Iterator<Item = &'r Record>,
    ) -> Result<Self> {
        ensure!(
            reward != Reward::Likelihood || matches!(solver, Solver::Local(_)),
            "a server gives no likelihood of an answer; choose another reward, or a local solver"
        );
        Ok(Self {
            solver,
            answer_tokens,
            reward,
            may_be_unanswerable: records.any(|record| record.answers.is_empty()),
        })
    }

    /// What `highlight --format prompt` prints. Unless `style` has an instruction of its own, the
    /// mode's goes on to ask for an answer that can be scored.
    pub fn prompt(
        &self,
        record: &Record,
        document: &Document,
        style: Style,
        spans: &[Evidence],
    ) -> Result<String> {
        let instruction =
            format!("{} {}", style.mode.instruction(!spans.is_empty()), self.demand(record));
        let style = Style {
            instruction: style.instruction.or(Some(&instruction)),
            candidates: &record.candidates,
            ..style
        };
        Ok(style.prompt(document, &Question::new(&record.question)?, spans))
    }

    /// What is asked of an answer's form.
    fn demand(&self, record: &Record) -> String {
        let form = match record.candidates.len() {
            0 => "Give the answer alone, as briefly as the question allows.",
            _ => "List the ids of the ten likeliest candidates, best first, one on each line.",
        };
        if self.may_be_unanswerable {
            format!("{form} If there is no answer, write \"{NO_ANSWER}\".")
        } else {
            form.into()
        }
    }

    /// Whether a prompt and an output of this length are within `context` tokens.
    pub fn fits(&self, prompt: &str, output_tokens: usize, context: usize) -> Result<bool> {
        Ok(self.solver.count_prompt(&conversation(prompt))?.saturating_add(output_tokens)
            <= context)
    }

    /// Makes one call, and scores it.
    pub fn grade(&self, prompt: &str, record: &Record) -> Result<Grade> {
        if let (Reward::Likelihood, Solver::Local(local)) = (self.reward, self.solver) {
            let answer = record.answers.first().map_or(NO_ANSWER, String::as_str);
            let (score, prompt_tokens) = local.likelihood(&conversation(prompt), answer)?;
            return Ok(Grade { score, prompt_tokens, ..Default::default() });
        }
        let reply = self.reply(prompt, self.answer_tokens)?;
        Ok(Grade { score: self.reward.of(&reply.answer, record), ..reply })
    }

    /// Makes one call, and leaves its score at 0.
    pub fn reply(&self, prompt: &str, most_tokens: usize) -> Result<Grade> {
        let Completion { text, prompt_tokens, output_tokens, .. } = self
            .solver
            .complete(&conversation(prompt), &Sampling::greedy(most_tokens), 1, &mut |_| {})?
            .remove(0);
        Ok(Grade { score: 0.0, answer: text, prompt_tokens, output_tokens })
    }
}

fn conversation(prompt: &str) -> [Message; 1] {
    [Message::new("user", prompt)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewards_follow_the_papers_table() {
        let record = |answer: &str| Record { answers: vec![answer.into()], ..Default::default() };
        assert_eq!(Reward::Auto.of("The red fox", &record("red fox")), 1.0);
        assert_eq!(Reward::F1Em.of("red dog", &record("red fox")), 0.25);
        assert_eq!(Reward::Accuracy.of("No, it does not.", &record("no")), 1.0);
        let ranked = Record { candidates: vec!["c".into()], ..record("c") };
        assert_eq!(
            Reward::Auto.of("1. x: soap, large\n2. y\n3. c: oil", &ranked),
            0.7 + (1.0 - 0.7) * 0.5
        );
        assert_eq!(Reward::Ranking.of("0,1,2,3,4,5,6,7,8,9,c", &ranked), 0.0);
    }
}
