//! The ways of asking that are compared.

use std::fmt;

use h2s_core::highlight::Budget;
use h2s_core::render::{Marker, Mode, Style};
use serde::{Deserialize, Serialize};
use serde_json::Number;

/// What a solver is shown.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Way {
    /// The document as it is
    Plain,
    /// The document, then the evidence again
    Recap,
    /// The document, with markers around the evidence
    Emphasis,
    /// The evidence alone
    Prune,
    /// Markers around as much text, drawn at random
    Random,
    /// Markers around what the solver itself copied out, in a call before
    SelfMarked,
}

/// A way of asking, with whatever it depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Arm {
    pub(super) way: Way,
    pub(super) budget: Option<Number>,
    marker: Option<Marker>,
    instruction: Option<String>,
}

impl Arm {
    /// The plain prompt, that prompt with each of the `baselines` as its instruction, and then each
    /// of `ways` with every budget and marker that matters to it.
    pub fn all(
        ways: &[Way],
        budgets: &[f64],
        markers: &[Marker],
        instruction: Option<&str>,
        baselines: &[String],
    ) -> Vec<Self> {
        let plain = |instruction: Option<&str>| Self {
            way: Way::Plain,
            budget: None,
            marker: None,
            instruction: instruction.map(String::from),
        };
        let mut arms = vec![plain(instruction)];
        let mut add = |arm| {
            if !arms.contains(&arm) {
                arms.push(arm);
            }
        };
        baselines.iter().for_each(|text| add(plain(Some(text))));
        for &way in ways.iter().filter(|way| **way != Way::Plain) {
            for (&budget, &marker) in
                budgets.iter().flat_map(|budget| markers.iter().map(move |marker| (budget, marker)))
            {
                let marker = (!matches!(way, Way::Recap | Way::Prune)).then_some(marker);
                add(Self { way, budget: Number::from_f64(budget), marker, ..plain(instruction) });
            }
        }
        arms
    }

    pub(super) fn budget(&self) -> Option<Budget> {
        Budget::try_from(self.budget.as_ref()?.as_f64()? as f32).ok()
    }

    pub(super) fn style(&self) -> Style<'_> {
        let mode = match self.way {
            Way::Recap => Mode::Recap,
            Way::Prune => Mode::Prune,
            _ => Mode::Emphasis,
        };
        Style {
            mode,
            marker: self.marker.unwrap_or_default(),
            instruction: self.instruction.as_deref(),
            candidates: &[],
        }
    }

    /// The options with which `highlight` prints such a prompt, if it does.
    pub(super) fn options(&self) -> Option<String> {
        let marker = self.marker.map_or(String::new(), |marker| format!(" --marker {marker}"));
        let budget = self
            .budget
            .as_ref()
            .filter(|_| matches!(self.way, Way::Emphasis | Way::Recap | Way::Prune))?;
        Some(format!("--mode {} --budget {budget}{marker}", self.way))
    }
}

impl fmt::Display for Arm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN_CHARS: usize = 24;
        write!(f, "{}", self.way)?;
        self.budget.iter().try_for_each(|budget| write!(f, " {budget}"))?;
        self.marker.iter().try_for_each(|marker| write!(f, " {marker}"))?;
        let mut own = self.instruction.iter().filter(|_| self.way == Way::Plain);
        own.try_for_each(|text| {
            write!(f, " {:?}", String::from_iter(text.chars().take(SHOWN_CHARS)))
        })
    }
}
