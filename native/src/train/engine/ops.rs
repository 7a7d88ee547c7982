//! Puts each of the [`Kernels`] on burn's tape, with its gradient.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::FloatTensor;
use burn::backend::{AutodiffBackend, Backend};
use h2s_core::engine::{Activation, Heads};

use super::{Attending, Kernels, Normalising, Raw, Tape, Taped, shape_of};

/// From an output's gradient, gives that of the `nth` input. It is asked only for those needed.
struct Step<F>(F);

impl<F> std::fmt::Debug for Step<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a kernel")
    }
}

impl<B: Backend, F, const N: usize> Backward<B, N> for Step<F>
where
    F: FnMut(usize, &FloatTensor<B>) -> FloatTensor<B> + Send + 'static,
{
    type State = ();

    fn backward(mut self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = gradients.consume::<B>(&ops.node);
        for (nth, parent) in ops.parents.into_iter().enumerate() {
            if let Some(parent) = parent {
                gradients.register::<B>(parent.id, self.0(nth, &upstream));
            }
        }
    }
}

/// Runs `forward`, which returns its output and the body of a [`Step`].
fn record<K: Kernels, F, const N: usize>(
    inputs: [Taped<K>; N],
    forward: impl FnOnce([Raw<K>; N]) -> (Raw<K>, F),
) -> Taped<K>
where
    F: FnMut(usize, &Raw<K>) -> Raw<K> + Send + 'static,
{
    let nodes = inputs.iter().any(|x| x.is_tracked()).then(|| inputs.each_ref().map(|x| x.node()));
    let (out, backward) = forward(inputs.map(|x| x.into_primitive()));
    match nodes {
        Some(nodes) => Backward::<K::Backend, N>::prepare::<NoCheckpointing>(Step(backward), nodes)
            .compute_bound()
            .stateless(out),
        None => Tape::<K>::from_inner(out),
    }
}

/// The kernels' differentiable forms.
pub(super) struct Taping<K>(pub K);

impl<K: Kernels> Taping<K> {
    fn transposed(x: &Raw<K>) -> Raw<K> {
        K::Backend::float_transpose(x.clone())
    }

    /// The gradients of everything behind `x`, given its own.
    pub fn backward(&self, x: Taped<K>, gradient: Raw<K>) -> Gradients {
        let root = record::<K, _, 1>([x], |_| {
            (self.0.upload(1, vec![0.0]), move |_, _: &Raw<K>| gradient.clone())
        });
        Tape::<K>::backward(root)
    }

    pub fn linear(
        &self,
        x: &Taped<K>,
        map: &Arc<K::Frozen>,
        residual: Option<&Taped<K>>,
    ) -> Taped<K> {
        let (kernels, kept) = (self.0.clone(), map.clone());
        let backward = move |nth, upstream: &Raw<K>| match nth {
            0 => kernels.linear_backward(upstream, &kept),
            _ => upstream.clone(),
        };
        match residual {
            Some(residual) => record::<K, _, 2>([x.clone(), residual.clone()], |[x, residual]| {
                (self.0.linear(&x, map, Some(&residual)), backward)
            }),
            None => record::<K, _, 1>([x.clone()], |[x]| (self.0.linear(&x, map, None), backward)),
        }
    }

    /// `x · weightsᵀ + onto`.
    pub fn product(&self, x: Taped<K>, weights: Taped<K>, onto: Option<Taped<K>>) -> Taped<K> {
        let forward = |x: Raw<K>, weights: Raw<K>, onto| {
            let (out, kernels) =
                (self.0.product(&x, &Self::transposed(&weights), onto), self.0.clone());
            (out, move |nth, upstream: &Raw<K>| match nth {
                0 => kernels.product(upstream, &weights, None),
                1 => kernels.product(&Self::transposed(upstream), &x, None),
                _ => upstream.clone(),
            })
        };
        match onto {
            Some(onto) => record::<K, _, 3>([x, weights, onto], |[x, weights, onto]| {
                forward(x, weights, Some(onto))
            }),
            None => record::<K, _, 2>([x, weights], |[x, weights]| forward(x, weights, None)),
        }
    }

    pub fn activate(&self, outputs: Taped<K>, activation: Activation) -> Taped<K> {
        let kernels = self.0.clone();
        record::<K, _, 1>([outputs], |[outputs]| {
            (self.0.activate(&outputs, activation), move |_, upstream: &Raw<K>| {
                kernels.activate_backward(&outputs, upstream, activation)
            })
        })
    }

    /// Normalises the first of `inputs`; the others are the gain and the bias.
    pub fn norm(&self, inputs: [Taped<K>; 3], centres: bool, epsilon: f32) -> Taped<K> {
        let kernels = self.0.clone();
        record::<K, _, 3>(inputs, |[x, gain, bias]| {
            let (norm, [_, cols]) = (Normalising { gain, centres, epsilon }, shape_of(&x));
            (self.0.norm(&x, &norm, &bias), move |nth, upstream: &Raw<K>| match nth {
                0 => kernels.norm_backward(&x, upstream, &norm),
                1 => {
                    let [gain, bias] =
                        [1.0, 0.0].map(|value| kernels.upload(cols, vec![value; cols]));
                    let standardised =
                        kernels.norm(&x, &Normalising { gain, centres, epsilon }, &bias);
                    K::Backend::float_sum_dim(
                        K::Backend::float_mul(standardised, upstream.clone()),
                        0,
                    )
                }
                _ => K::Backend::float_sum_dim(upstream.clone(), 0),
            })
        })
    }

    /// `angles` has a row for each position.
    pub fn rotary(
        &self,
        qkv: Taped<K>,
        layout: &Arc<K::Layout>,
        heads: Heads,
        angles: Raw<K>,
    ) -> Taped<K> {
        let (kernels, layout) = (self.0.clone(), layout.clone());
        record::<K, _, 1>([qkv], |[qkv]| {
            (self.0.rotary(qkv, &layout, heads, &angles), move |_, upstream: &Raw<K>| {
                // Turning back only changes the sines' signs.
                let signs = [1.0, -1.0].map(|sign| vec![sign; heads.size / 2]).concat();
                let back = K::Backend::float_mul(angles.clone(), kernels.upload(heads.size, signs));
                kernels.rotary(upstream.clone(), &layout, heads, &back)
            })
        })
    }

    pub fn attention(&self, qkv: Taped<K>, how: Attending<K>) -> Taped<K> {
        let kernels = self.0.clone();
        record::<K, _, 1>([qkv], |[qkv]| {
            let attended = self.0.attention(&qkv, &how);
            (attended.clone(), move |_, upstream: &Raw<K>| {
                kernels.attention_backward(&qkv, &attended, upstream, &how)
            })
        })
    }

    /// [`Kernels::score`] of four layers, then their shares, whose values are `mix`, then the gain.
    pub fn score(
        &self,
        inputs: [Taped<K>; 6],
        mix: [f32; 4],
        centres: bool,
        epsilon: f32,
    ) -> Taped<K> {
        let kernels = self.0.clone();
        record::<K, _, 6>(inputs, |[a, b, c, d, _, gain]| {
            let (layers, norm, mut both) =
                ([a, b, c, d], Normalising { gain, centres, epsilon }, None);
            (self.0.score(&layers, mix, &norm), move |nth, upstream: &Raw<K>| {
                let [of_mixed, standardised] = both
                    .get_or_insert_with(|| kernels.score_backward(&layers, upstream, mix, &norm))
                    .clone();
                match nth {
                    0..4 => K::Backend::float_mul_scalar(of_mixed, mix[nth].into()),
                    4 => {
                        let of_share = |layer: &Raw<K>| {
                            let products = K::Backend::float_mul(layer.clone(), of_mixed.clone());
                            K::Backend::float_sum_dim(K::Backend::float_sum_dim(products, 0), 1)
                        };
                        K::Backend::float_cat(layers.iter().map(of_share).collect(), 1)
                    }
                    _ => K::Backend::float_sum_dim(
                        K::Backend::float_mul(standardised, upstream.clone()),
                        0,
                    ),
                }
            })
        })
    }
}
