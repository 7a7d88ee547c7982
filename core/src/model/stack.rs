//! Runs a stack of layers, holding no more of their outputs than are wanted.

use crate::engine::Engine;

/// Feeds `input` through `layers` and returns the last `kept` outputs, oldest first.
pub(super) fn run_layers<E: Engine, L>(
    engine: &E,
    input: E::Tensor,
    layers: &[L],
    kept: usize,
    mut apply: impl FnMut(&E::Tensor, &L) -> E::Tensor,
) -> Vec<E::Tensor> {
    let mut outputs = vec![input];
    for (index, layer) in layers.iter().enumerate() {
        outputs.push(engine.layer(index, &outputs[outputs.len() - 1], |x| apply(x, layer)));
        outputs.drain(..outputs.len().saturating_sub(kept));
    }
    outputs
}
