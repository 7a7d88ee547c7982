//! A checkpoint: everything that the next step depends on, in one safetensors file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::train::Parameters;
use crate::train::engine::LossScale;
use crate::train::optimiser::Optimiser;
use crate::train::tensor_file::serialise;

const STATE: &str = "state";
/// Before a parameter's name: its values, and the optimiser's two moments.
const PREFIXES: [&str; 3] = ["", "mean/", "square/"];

/// A validation's step and score.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Best {
    /// The steps before it.
    pub step: usize,
    /// Higher is better. An f64 may not come back from JSON to the last bit, and ties must hold.
    pub score: f32,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub step: usize,
    /// The last step that was validated.
    pub validated: Option<usize>,
    pub best: Option<Best>,
    pub scale: LossScale,
    pub calls: usize,
    /// Records since the last one that gave a gradient.
    pub fruitless: usize,
    /// Lines of metrics.
    pub entries: usize,
}

pub(super) struct Saved {
    pub parameters: Parameters,
    pub optimiser: Optimiser,
    pub state: State,
}

impl Saved {
    pub fn new(parameters: Parameters) -> Self {
        Self { optimiser: Optimiser::new(&parameters), parameters, state: State::default() }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let [means, squares] = &self.optimiser.moments;
        let entries = PREFIXES.iter().zip([&self.parameters.values, means, squares]).flat_map(
            |(prefix, values)| {
                self.parameters.slots.iter().map(move |(name, slot)| {
                    (format!("{prefix}{name}"), slot.shape.into(), values[slot.index].as_slice())
                })
            },
        );
        let state = serde_json::to_string(&(&self.state, self.optimiser.updates))?;
        files::write_whole(path, &serialise(entries, false, [STATE, &state])?)
    }

    /// Takes the values in a file that was written for the same parameters.
    pub fn load(&mut self, path: &Path) -> Result<()> {
        let bytes = files::map(path)?;
        let mut load = || {
            let (tensors, (_, header)) =
                (SafeTensors::deserialize(&bytes)?, SafeTensors::read_metadata(&bytes)?);
            let state = header
                .metadata()
                .as_ref()
                .and_then(|notes| notes.get(STATE))
                .context("it has no state")?;
            (self.state, self.optimiser.updates) = serde_json::from_str(state)?;
            let [means, squares] = &mut self.optimiser.moments;
            for (prefix, values) in
                PREFIXES.iter().zip([&mut self.parameters.values, means, squares])
            {
                for (name, slot) in self.parameters.slots.iter() {
                    let tensor = tensors.tensor(&format!("{prefix}{name}"))?;
                    ensure!(
                        tensor.shape() == slot.shape && tensor.dtype() == safetensors::Dtype::F32,
                        "`{name}` has changed its shape"
                    );
                    values[slot.index] = bytemuck::pod_collect_to_vec(tensor.data());
                }
            }
            Ok(())
        };
        load().with_context(|| format!("{} is damaged", path.display()))
    }
}
