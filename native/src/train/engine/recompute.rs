//! A model's gradients, with its activations either kept or worked out again a layer at a time.
//!
//! To recompute, a first pass keeps only each layer's output. The model is then run once more for
//! each layer, from the top down, with every other layer answered from those outputs.

use std::sync::Arc;

use anyhow::Result;
use burn::backend::AutodiffBackend;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::ops::FloatTensorOps;

use super::pass::{Pass, Setting};
use super::{Kernels, Raw, Tape, Taped, shape_of};

/// What a [`Pass`] does with a model's layers.
pub(super) enum Layers<K: Kernels> {
    Run,
    /// Runs each off the tape, and keeps its output as a leaf.
    Store(Vec<Taped<K>>),
    /// Runs only one, between its `ends`.
    Replay {
        index: usize,
        outputs: Arc<[Raw<K>]>,
        ends: Vec<Taped<K>>,
    },
}

/// Sums of gradients on the device, by index.
pub(super) struct Sums<K: Kernels>(pub Vec<Option<Raw<K>>>);

impl<K: Kernels> Sums<K> {
    pub fn new(count: usize) -> Self {
        Self(vec![None; count])
    }

    pub fn add(&mut self, index: usize, gradient: Option<Raw<K>>) {
        self.0[index] =
            self.0[index].take().into_iter().chain(gradient).reduce(K::Backend::float_add);
    }

    fn take<'a>(
        &mut self,
        leaves: impl IntoIterator<Item = (usize, &'a Taped<K>)>,
        gradients: &mut Gradients,
    ) {
        leaves.into_iter().for_each(|(index, leaf)| self.add(index, leaf.grad_remove(gradients)));
    }
}

impl<K: Kernels> Pass<K> {
    pub fn run_layer(
        &self,
        index: usize,
        x: &Taped<K>,
        apply: impl FnOnce(&Taped<K>) -> Taped<K>,
    ) -> Taped<K> {
        let untaped = |x: &Raw<K>| Tape::<K>::from_inner(x.clone());
        let mut state = self.state();
        let is_stored = matches!(state.layers, Layers::Store(_));
        let x = match &state.layers {
            Layers::Replay { index: wanted, outputs, .. } if index != *wanted => {
                return untaped(&outputs[index]);
            }
            // The first layer's input leads back to the embeddings.
            Layers::Replay { .. } if index > 0 => untaped(x.primitive()).require_grad(),
            Layers::Store(_) => untaped(x.primitive()),
            _ => x.clone(),
        };
        state.is_taping &= !is_stored;
        drop(state);
        let out = apply(&x);
        let mut state = self.state();
        state.is_taping |= is_stored;
        match &mut state.layers {
            Layers::Run => out,
            Layers::Store(outputs) => {
                outputs.push(out.require_grad());
                outputs[index].clone()
            }
            Layers::Replay { ends, .. } => {
                *ends = vec![x, out];
                untaped(ends[1].primitive())
            }
        }
    }

    /// Runs the tape back from `x`, and adds the parameters' gradients to `sums`.
    fn backward(
        &self,
        x: Taped<K>,
        gradient: Raw<K>,
        sums: &mut Sums<K>,
    ) -> (Gradients, Layers<K>) {
        let mut gradients = self.ops.backward(x, gradient);
        let mut state = self.state();
        sums.take(state.leaves.iter().map(|(index, leaf)| (*index, leaf)), &mut gradients);
        (gradients, std::mem::replace(&mut state.layers, Layers::Run))
    }
}

/// The parameters' gradients for `head` of `layers`. `slope` turns the outputs into their gradient.
/// With `recomputed_from`, the layers from that one up are recomputed.
pub(super) fn differentiate<K: Kernels>(
    setting: &Setting<K>,
    recomputed_from: Option<usize>,
    layers: impl Fn(&Pass<K>) -> Vec<Taped<K>>,
    head: impl FnOnce(&Pass<K>, &[Taped<K>]) -> Taped<K>,
    slope: impl FnOnce(Vec<f32>, &mut Sums<K>) -> Result<Vec<f32>>,
) -> Result<Sums<K>> {
    let pass = Pass::new(
        setting.clone(),
        true,
        recomputed_from.map_or(Layers::Run, |_| Layers::Store(Vec::new())),
    );
    let out = head(&pass, &layers(&pass));
    let mut sums = Sums::new(setting.values.len());
    let gradient = slope(setting.kernels.download(out.primitive().clone())?, &mut sums)?;
    let gradient = setting.kernels.upload(shape_of(&out)[1], gradient);
    let (mut gradients, Layers::Store(stored)) = pass.backward(out, gradient, &mut sums) else {
        return Ok(sums);
    };

    let mut of_outputs = Sums::<K>::new(stored.len());
    of_outputs.take(stored.iter().enumerate(), &mut gradients);
    let outputs: Arc<[Raw<K>]> = stored.into_iter().map(|output| output.into_primitive()).collect();
    for index in (recomputed_from.unwrap_or(0)..outputs.len()).rev() {
        let pass = Pass::new(
            setting.clone(),
            true,
            Layers::Replay { index, outputs: outputs.clone(), ends: Vec::new() },
        );
        layers(&pass);
        let Layers::Replay { mut ends, .. } =
            std::mem::replace(&mut pass.state().layers, Layers::Run)
        else {
            unreachable!("a pass keeps its kind")
        };
        let (Some(out), Some(gradient)) = (ends.pop(), of_outputs.0[index].take()) else {
            continue;
        };
        let (mut gradients, _) = pass.backward(out, gradient, &mut sums);
        of_outputs.take(index.checked_sub(1).zip(ends.first()), &mut gradients);
    }
    Ok(sums)
}
