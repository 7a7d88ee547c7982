//! Launches without their buffers, so that inference and training run the same kernels.

use bytemuck::{NoUninit, bytes_of};
use wgpu::Features;

use super::kernel::Kernel;
use super::{FEW_ROWS, Gpu, TILE, params};
use crate::engine::{Heads, Reach, Segment};

/// A kernel and its grid. Binding 0 takes the parameters; the kernel's file lists the rest.
pub struct Launch {
    /// Which variant of which kernel.
    pub kernel: Kernel,
    /// The bytes of its `Params`.
    pub params: Vec<u8>,
    /// Workgroups along x and y.
    pub workgroups: [usize; 2],
    /// Roughly how many multiply-adds it takes.
    pub(super) work: u64,
}

impl Launch {
    pub(super) fn new(
        kernel: Kernel,
        params: impl NoUninit,
        workgroups: [usize; 2],
        work: u64,
    ) -> Self {
        Self { kernel, params: bytes_of(&params).into(), workgroups, work }
    }

    pub(super) fn for_each_row(
        kernel: Kernel,
        params: impl NoUninit,
        [rows, cols]: [usize; 2],
    ) -> Self {
        Self::new(kernel, params, [rows, 1], (rows * cols) as u64)
    }
}

/// For each row: its sequence's first slot, the slot after its last, its own slot, its position.
pub fn places(segments: &[Segment]) -> Vec<[u32; 4]> {
    let rows = |&Segment { length, position, slot, first_slot }| {
        (0..length).map(move |nth| {
            [first_slot, slot + length, slot + nth, position + nth].map(|n| n as u32)
        })
    };
    segments.iter().flat_map(rows).collect()
}

impl Gpu {
    /// `norm.wgsl` on an input of this shape.
    pub fn plan_norm(&self, shape: [usize; 2], centres: bool, epsilon: f32) -> Launch {
        let params = params::Norm { quads: shape[1] as u32 / 4, centres: centres.into(), epsilon };
        Launch::for_each_row(
            Kernel::Norm { subgroups: self.has(Features::SUBGROUP) },
            params,
            shape,
        )
    }

    /// `rotary.wgsl` on a `qkv` of this shape.
    pub fn plan_rotary(&self, shape: [usize; 2], heads: Heads) -> Launch {
        let params = params::Rotary {
            cols: shape[1] as u32,
            rotated_heads: (heads.queries + heads.keys) as u32,
            head_size: heads.size as u32,
        };
        Launch::for_each_row(Kernel::Rotary, params, shape)
    }

    /// The attention kernel that suits this many rows.
    pub fn plan_attention(
        &self,
        rows: usize,
        shared: usize,
        heads: Heads,
        reach: Reach,
        is_cached: bool,
    ) -> Launch {
        let params = params::Attention {
            rows: rows as u32,
            query_heads: heads.queries as u32,
            key_heads: heads.keys as u32,
            skipped_heads: if is_cached { 0 } else { heads.queries as u32 },
            shared_slots: shared as u32,
            before: reach.before as u32,
            after: reach.after as u32,
        };
        let few_rows = rows <= FEW_ROWS;
        let workgroups = [if few_rows { rows } else { rows.div_ceil(TILE) }, heads.queries];
        Launch::new(Kernel::Attention { head_size: heads.size, few_rows }, params, workgroups, 0)
    }

    /// `score_tokens.wgsl` on layers of this shape, mixed by `shares`.
    pub fn plan_score(
        &self,
        [rows, cols]: [usize; 2],
        shares: [f32; 4],
        centres: bool,
        [epsilon, logit_bias, temperature]: [f32; 3],
    ) -> Launch {
        let (quads, centres) = (cols as u32 / 4, centres.into());
        let params =
            params::ScoreTokens { shares, quads, centres, epsilon, logit_bias, temperature };
        let kernel = Kernel::ScoreTokens { subgroups: self.has(Features::SUBGROUP) };
        Launch::for_each_row(kernel, params, [rows, 1])
    }
}
