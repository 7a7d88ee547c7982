//! Launches of the kernels that only training needs.

use wgpu::Features;

use super::kernel::{Backward, Kernel};
use super::{Gpu, Launch, TILE, params};
use crate::Result;
use crate::engine::{Activation, Heads, Reach};

impl Gpu {
    /// Refuses an f32 matrix that is too large for one binding.
    pub fn check_fits(&self, shape: [usize; 2]) -> Result<()> {
        if shape[0] * shape[1] * size_of::<f32>() > self.context.largest_binding {
            return Err(self.too_large(format!("a {shape:?} matrix")));
        }
        Ok(())
    }

    /// A product of `rows × depth` and `depth × outputs`, each with its steps between rows and
    /// between columns. With `may_round`, its tiles are in f16 where the device offers that.
    pub fn plan_product(
        &self,
        [rows, depth, outputs]: [usize; 3],
        strides: [[usize; 2]; 2],
        adds: bool,
        may_round: bool,
    ) -> Launch {
        let [[a_row, a_col], [b_row, b_col]] = strides.map(|steps| steps.map(|step| step as u32));
        let params = params::Product {
            rows: rows as u32,
            depth: depth as u32,
            input_quads: depth.div_ceil(4) as u32,
            outputs: outputs as u32,
            a_row,
            a_col,
            b_row,
            b_col,
            adds: adds.into(),
        };
        let kernel = Kernel::Backward(Backward::Product(self.tiled_product(may_round)));
        Launch::new(kernel, params, [outputs.div_ceil(TILE), rows.div_ceil(TILE)], 0)
    }

    /// Whether [`Gpu::plan_product`] can use f16.
    pub fn has_f16(&self) -> bool {
        self.has(Features::SHADER_F16)
    }

    /// `activate.wgsl` on a map's outputs of this shape.
    pub fn plan_activate(
        &self,
        shape: [usize; 2],
        activation: Activation,
        is_backward: bool,
    ) -> Launch {
        let params = params::Activate {
            quads: activation.columns(shape[1]) as u32 / 4,
            activation: activation as u32,
            is_backward: is_backward.into(),
        };
        Launch::for_each_row(Kernel::Backward(Backward::Activate), params, shape)
    }

    /// `norm_backward.wgsl` on an input of this shape.
    pub fn plan_norm_backward(&self, shape: [usize; 2], centres: bool, epsilon: f32) -> Launch {
        let kernel = Kernel::Backward(Backward::Norm { subgroups: self.has(Features::SUBGROUP) });
        Launch { kernel, ..self.plan_norm(shape, centres, epsilon) }
    }

    /// `score_backward.wgsl` on layers of this shape.
    pub fn plan_score_backward(
        &self,
        shape: [usize; 2],
        shares: [f32; 4],
        centres: bool,
        epsilon: f32,
    ) -> Launch {
        let kernel = Kernel::Backward(Backward::Score { subgroups: self.has(Features::SUBGROUP) });
        Launch { kernel, ..self.plan_score(shape, shares, centres, [epsilon, 0.0, 1.0]) }
    }

    /// The kernel for the queries' gradient, then the one for the keys' and the values'.
    pub fn plan_attention_backward(
        &self,
        rows: usize,
        shared: usize,
        heads: Heads,
        reach: Reach,
    ) -> [Launch; 2] {
        let head_size = heads.size;
        [
            (Backward::Queries { head_size }, heads.queries),
            (Backward::Keys { head_size }, heads.keys),
        ]
        .map(|(kernel, count)| Launch {
            kernel: Kernel::Backward(kernel),
            workgroups: [rows.div_ceil(TILE), count],
            ..self.plan_attention(rows, shared, heads, reach, false)
        })
    }
}
