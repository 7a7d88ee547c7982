//! The settings of `train actor`, and their presets. `docs/training.md` describes them.

use anyhow::{Result, ensure};
use h2s_core::highlight::{BRIDGED_TOKENS, Grain};
use h2s_core::model::Checkpoint;
use h2s_core::render::{Marker, Mode};
use serde::{Deserialize, Serialize};

use super::policy::Sampler;
use crate::examiner::Reward;
use crate::train::parameters::adapter_shape;
use crate::train::settings::within;
use crate::train::{Schedule, Targets, Tuning};

/// The longest question, with room to spare.
const LEAST_WINDOW: usize = 256;

/// A set of settings.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Preset {
    /// Few solver calls: sentences, large groups, pruned prompts and an anchor
    Default,
    /// The HiLight paper's Algorithm 1 and Table 15
    Paper,
}

/// Everything that can be set, with `signal` for what is learned from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Settings<T> {
    #[serde(flatten)]
    pub tuning: Tuning,
    pub window: usize,
    pub shares: Vec<f64>,
    #[serde(flatten)]
    pub signal: T,
}

/// Learning from a solver.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Reinforcement {
    pub unit: Grain,
    pub budget: f64,
    pub bridge: usize,
    pub temperature: f64,
    pub sampler: Sampler,
    pub group: usize,
    pub mode: Mode,
    pub marker: Marker,
    pub instruction: Option<String>,
    pub reward: Reward,
    pub answer_tokens: usize,
    pub epsilon: f64,
    pub skip_flat: bool,
    pub anchor: f64,
    pub entropy: f64,
    pub length: f64,
}

/// Learning from labels or a teacher.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Supervision {
    pub packed: bool,
    pub negatives: usize,
    pub unrelated: f64,
    pub ranking: f64,
    pub teacher_share: f64,
}

impl<T> Settings<T> {
    /// An adapter that is trained further keeps its rank and alpha.
    fn new(start: &Checkpoint, tuning: Tuning, signal: T) -> Self {
        let (rank, alpha) = adapter_shape(start).unwrap_or((tuning.rank, tuning.alpha));
        Self { tuning: Tuning { rank, alpha, ..tuning }, window: 0, shares: Vec::new(), signal }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.window == 0 || self.window >= LEAST_WINDOW,
            "`window` must be 0, or at least {LEAST_WINDOW}"
        );
        within(&Vec::from_iter(self.shares.iter().map(|&share| ("shares", share))), 0.0..=1e9)?;
        self.tuning.check()
    }
}

impl Settings<Reinforcement> {
    /// `has_likelihood` says whether the solver is local.
    pub fn for_solver(preset: Preset, start: &Checkpoint, has_likelihood: bool) -> Self {
        let steady = Tuning {
            schedule: Schedule::Constant,
            warmup: 0.0,
            held_out: 64,
            ..Default::default()
        };
        if preset == Preset::Paper {
            let tuning = Tuning {
                steps: 3000,
                batch: 1,
                targets: Targets::Attention,
                dropout: 0.05,
                rate: 1e-4,
                head_rate: 1e-4,
                validate_every: 250,
                ..steady
            };
            return Self::new(start, tuning, Reinforcement::PAPER);
        }
        // A trained actor is too sure of itself to explore, and has more to lose.
        let (temperature, rate, head_rate) =
            if start.is_actor() { (2.0, 1e-4, 3e-4) } else { (1.0, 3e-4, 3e-3) };
        let (reward, epsilon) =
            if has_likelihood { (Reward::Likelihood, 0.5) } else { (Reward::Auto, 0.1) };
        let signal = Reinforcement {
            unit: Grain::Sentence,
            temperature,
            group: 16,
            mode: Mode::Prune,
            reward,
            epsilon,
            skip_flat: true,
            anchor: 0.03,
            entropy: 0.0,
            length: 0.0,
            ..Reinforcement::PAPER
        };
        Self::new(
            start,
            Tuning { steps: 100, batch: 4, rate, head_rate, validate_every: 20, ..steady },
            signal,
        )
    }
}

impl Settings<Supervision> {
    /// The default for labels and teachers.
    pub fn for_labels(start: &Checkpoint) -> Self {
        let signal = Supervision {
            packed: false,
            negatives: 2,
            unrelated: 0.08,
            ranking: 0.1,
            teacher_share: 0.6,
        };
        Self::new(start, Tuning { batch: 8, ..Default::default() }, signal)
    }
}

impl Reinforcement {
    /// HiLight's Table 15.
    pub(super) const PAPER: Self = Self {
        unit: Grain::Token,
        budget: 0.15,
        bridge: BRIDGED_TOKENS,
        temperature: 1.0,
        sampler: Sampler::Greedy,
        group: 4,
        mode: Mode::Emphasis,
        marker: Marker::Default,
        instruction: None,
        reward: Reward::Auto,
        answer_tokens: 64,
        epsilon: 1e-8,
        skip_flat: false,
        anchor: 0.0,
        entropy: 1.0,
        length: 0.01,
    };

    pub(super) fn check(&self) -> Result<()> {
        within(&[("budget", self.budget)], 1e-3..=1.0)?;
        within(&[("temperature", self.temperature)], 0.01..=100.0)?;
        within(&[("group", self.group as f64)], 2.0..=1024.0)?;
        within(&[("answer_tokens", self.answer_tokens as f64)], 1.0..=1e5)?;
        within(&[("epsilon", self.epsilon)], 1e-12..=1e3)?;
        within(
            &[
                ("bridge", self.bridge as f64),
                ("anchor", self.anchor),
                ("entropy", self.entropy),
                ("length", self.length),
            ],
            0.0..=1e6,
        )
    }
}

impl Supervision {
    pub(super) fn check(&self) -> Result<()> {
        within(&[("unrelated", self.unrelated), ("teacher_share", self.teacher_share)], 0.0..=1.0)?;
        within(&[("ranking", self.ranking), ("negatives", self.negatives as f64)], 0.0..=1e3)
    }
}
