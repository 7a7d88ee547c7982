//! The settings of `train sft`, `train grpo` and `train h2s`. `docs/training-h2s.md` describes them.

use anyhow::{Result, ensure};
use h2s_core::model::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::data::build;
use crate::eval::Variant;
use crate::train::parameters::adapter_shape;
use crate::train::settings::within;
use crate::train::{Arithmetic, Recompute, Schedule, Trained, Tuning};

/// As many steps as the epochs take.
const UNBOUNDED: usize = 1_000_000_000;

/// A set of settings.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Preset {
    /// LoRA on a 135M model and short documents, for two cores
    Small,
    /// LoRA on a 1.5B model, for one 24 GB GPU
    Desktop,
    /// The H2S paper's: all weights of a 7B model, up to 128K tokens
    Paper,
}

/// One run, with `signal` for what is learned from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stage<T> {
    #[serde(flatten)]
    pub tuning: Tuning,
    pub epochs: f64,
    pub length: usize,
    pub max_tokens: usize,
    pub gpu_gigabytes: f64,
    #[serde(flatten)]
    pub signal: T,
}

/// Learning from targets, which needs no more settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sft {}

/// Learning from the reward.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Grpo {
    pub group: usize,
    pub temperature: f64,
    pub constrained: bool,
    pub ratio_clip: f64,
    pub kl: f64,
}

/// Everything that `train h2s` does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Curriculum {
    pub build: build::Settings,
    pub sft: Stage<Sft>,
    pub grpo: Stage<Grpo>,
    pub lengths: Vec<usize>,
    pub test_rows: usize,
    pub variants: Vec<Variant>,
}

impl Preset {
    /// What it starts from, unless another model is named.
    pub fn model(self) -> &'static str {
        match self {
            Self::Small => "HuggingFaceTB/SmolLM2-135M-Instruct",
            Self::Desktop => "Qwen/Qwen2.5-1.5B-Instruct",
            Self::Paper => "Qwen/Qwen2.5-7B-Instruct-1M",
        }
    }

    /// An adapter that is trained further keeps its rank and alpha.
    pub fn curriculum(self, start: &Checkpoint) -> Curriculum {
        let (rank, alpha) = adapter_shape(start).unwrap_or((16, 32.0));
        let shared = Tuning {
            rank,
            alpha,
            steps: UNBOUNDED,
            schedule: Schedule::Cosine,
            held_out: 32,
            ..Default::default()
        };
        let (sft, grpo, lengths, [target, sample]) = match self {
            Self::Small => (
                Tuning { steps: 100, batch: 4, rate: 1e-3, ..shared.clone() },
                // Rounded weights would make the sampler's distribution differ from the trainer's.
                Tuning {
                    steps: 60,
                    batch: 2,
                    rate: 1e-4,
                    validate_every: 20,
                    arithmetic: Arithmetic::F32,
                    ..shared
                },
                vec![3 << 10],
                [512, 256],
            ),
            Self::Desktop => {
                let shared = Tuning { recompute: Recompute::Always, ..shared };
                (
                    Tuning { batch: 8, ..shared.clone() },
                    Tuning { batch: 4, rate: 2e-5, ..shared },
                    vec![4 << 10, 8 << 10],
                    [1 << 10, 512],
                )
            }
            Self::Paper => {
                let shared = Tuning {
                    weights: Trained::All,
                    recompute: Recompute::Always,
                    batch: 8,
                    ..shared
                };
                (
                    Tuning { rate: 1e-5, ..shared.clone() },
                    Tuning { rate: 1e-6, ..shared },
                    vec![34 << 10, 66 << 10, 130 << 10],
                    [4 << 10, 2 << 10],
                )
            }
        };
        let (length, gpu_gigabytes) =
            (lengths[lengths.len() - 1], if self == Self::Paper { 80.0 } else { 24.0 });
        let signal = Grpo {
            group: 8,
            temperature: 1.0,
            constrained: self != Self::Paper,
            ratio_clip: 0.2,
            kl: 0.0,
        };
        Curriculum {
            build: build::Settings::default(),
            sft: Stage {
                tuning: sft,
                epochs: 1.0,
                length: length - sample + target,
                max_tokens: target,
                gpu_gigabytes,
                signal: Sft {},
            },
            grpo: Stage {
                tuning: grpo,
                epochs: 1.0,
                length,
                max_tokens: sample,
                gpu_gigabytes,
                signal,
            },
            lengths,
            test_rows: if self == Self::Small { 50 } else { 200 },
            variants: vec![Variant::Unaided, Variant::Unconstrained],
        }
    }
}

impl<T> Stage<T> {
    pub(super) fn check(&self) -> Result<()> {
        within(&[("epochs", self.epochs), ("gpu_gigabytes", self.gpu_gigabytes)], 1e-3..=1e4)?;
        within(
            &[("length", self.length as f64), ("max_tokens", self.max_tokens as f64)],
            1.0..=1e7,
        )?;
        self.tuning.check()
    }

    /// The steps that `epochs` take over this many records, unless `steps` is fewer.
    pub(super) fn steps(&self, records: usize) -> usize {
        self.tuning
            .steps
            .min((self.epochs * records as f64 / self.tuning.batch as f64).ceil() as usize)
    }
}

impl Grpo {
    pub(super) fn check(&self) -> Result<()> {
        within(&[("group", self.group as f64)], 2.0..=256.0)?;
        within(&[("temperature", self.temperature)], 0.01..=10.0)?;
        within(&[("ratio_clip", self.ratio_clip), ("kl", self.kl)], 0.0..=10.0)
    }
}

impl Curriculum {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.lengths.is_sorted_by(|a, b| a < b), "`lengths` must rise");
        ensure!(
            self.test_rows > 0 && !self.variants.is_empty(),
            "evaluation needs `test_rows` and `variants`"
        );
        self.build
            .check()
            .and(self.sft.check())
            .and(self.grpo.check())
            .and(self.grpo.signal.check())
    }
}
