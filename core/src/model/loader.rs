//! Moves a checkpoint's tensors to an engine, checking each shape.

use super::checkpoint::Checkpoint;
use crate::engine::{Activation, Bits, Engine, Heads, Linear, Map, Norm, Weights};
use crate::{Error, Result};

pub(super) struct Loader<'a, E> {
    pub engine: &'a E,
    pub checkpoint: &'a Checkpoint,
}

impl<E: Engine> Loader<'_, E> {
    pub fn values(&self, name: &str, count: usize) -> Result<Vec<f32>> {
        Ok(self.checkpoint.tensor(name, [1, count])?.to_f32())
    }

    /// These vectors of `count` values each, end to end.
    pub fn vector(&self, names: &[String], count: usize) -> Result<E::Vector> {
        let parts = names.iter().map(|name| self.values(name, count));
        Ok(self.engine.load_vector(names, &parts.collect::<Result<Vec<_>>>()?.concat()))
    }

    /// A table is never coarser than int8: its error would reach every layer.
    pub fn table_weights(&self, name: &str, shape: [usize; 2]) -> Result<Weights> {
        let weights = self.checkpoint.tensor(&format!("{name}.weight"), shape)?;
        Ok(if self.checkpoint.grouped.is_some() { weights.grouped(Bits::Eight) } else { weights })
    }

    pub fn table(&self, name: &str, shape: [usize; 2]) -> Result<E::Table> {
        Ok(self.engine.load_table(&format!("{name}.weight"), &self.table_weights(name, shape)?))
    }

    /// One or more maps of the same input, by name and number of outputs, as one map whose
    /// outputs are theirs side by side.
    pub fn linear(
        &self,
        maps: &[(String, usize)],
        inputs: usize,
        has_bias: bool,
        activation: Activation,
    ) -> Result<Linear<E>> {
        let map = |(name, outputs): &(String, usize)| {
            let weights = self.checkpoint.tensor(&format!("{name}.weight"), [*outputs, inputs])?;
            let weights =
                self.checkpoint.grouped.map(|bits| weights.grouped(bits)).unwrap_or(weights);
            let bias = if has_bias {
                self.values(&format!("{name}.bias"), *outputs)?
            } else {
                vec![0.0; *outputs]
            };
            Ok(Map { name: name.clone(), weights, bias })
        };
        self.engine.load_linear(&maps.iter().map(map).collect::<Result<Vec<_>>>()?, activation)
    }

    pub fn norm(&self, name: &str, width: usize, epsilon: f32, has_bias: bool) -> Result<Norm<E>> {
        let vector = |part| self.vector(&[format!("{name}.{part}")], width);
        let bias = if has_bias { vector("bias")? } else { self.engine.vector(&vec![0.0; width]) };
        Ok(Norm { centres: true, gain: vector("weight")?, bias, epsilon })
    }

    /// Loads layers `0..count`, natively on every thread, since this is most of a start-up.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn layers<L: Send>(
        &self,
        count: usize,
        load: impl Fn(usize) -> Result<L> + Send + Sync,
    ) -> Result<Vec<L>> {
        use rayon::prelude::*;
        (0..count).into_par_iter().map(load).collect()
    }

    #[cfg(target_arch = "wasm32")]
    pub fn layers<L>(&self, count: usize, load: impl Fn(usize) -> Result<L>) -> Result<Vec<L>> {
        (0..count).map(load).collect()
    }
}

/// The fields of `config.json` that every architecture has.
#[derive(Clone, Copy, serde::Deserialize)]
pub(crate) struct Dimensions {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub num_key_value_heads: Option<usize>,
    pub head_dim: Option<usize>,
}

impl Dimensions {
    pub fn heads(&self) -> Heads {
        let queries = self.num_attention_heads;
        let size = self.head_dim.or(self.hidden_size.checked_div(queries)).unwrap_or(0);
        Heads { queries, keys: self.num_key_value_heads.unwrap_or(queries), size }
    }

    /// About how many values a token leaves behind in a layer, if none is dropped.
    pub fn layer_activations(&self) -> usize {
        10 * self.hidden_size + 3 * self.intermediate_size
    }

    /// The most columns that any activation has.
    pub fn widest(&self) -> usize {
        let Heads { queries, keys, size } = self.heads();
        self.intermediate_size.max(self.hidden_size).max((queries + 2 * keys) * size)
    }

    /// Refuses what the kernels cannot run.
    pub fn check(&self) -> Result<()> {
        let Self { hidden_size, intermediate_size, num_hidden_layers, .. } = *self;
        let Heads { queries, keys, size } = self.heads();
        let problem = if queries == 0 || !queries.is_multiple_of(keys) {
            format!("{queries} heads, which {keys} key heads do not divide")
        } else if !(4..=Heads::MAX_SIZE).contains(&size) || size % 4 != 0 {
            format!(
                "heads of {size} columns; they must have a multiple of 4, up to {}",
                Heads::MAX_SIZE
            )
        } else if hidden_size % 4 != 0 || intermediate_size % 4 != 0 {
            format!("widths of {hidden_size} and {intermediate_size}; both must be multiples of 4")
        } else if num_hidden_layers == 0 {
            "no layers".into()
        } else {
            return Ok(());
        };
        Err(Error::Model(format!("the model has {problem}")))
    }
}

/// The only activation that the encoders use. Any other name fails to parse, naming itself.
#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ActivationName {
    Gelu,
}
