//! What is asked of an adapter.

use std::sync::Arc;

use wgpu::{CooperativeScalarType, Features, Limits};

use super::Gpu;
use super::context::Context;
use crate::Result;

/// The tiles of `linear_cooperative.wgsl`, which are more than WebGPU's default.
const COOPERATIVE_WORKGROUP_BYTES: u32 = 32 << 10;

impl Gpu {
    /// Opens `adapter` with f16, subgroups and cooperative matrices where it offers them, and with
    /// its largest buffers, which a long document's keys need.
    pub async fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let offered = adapter.limits();
        // burn's kernels use 64-bit integers if the adapter has them, without asking the device.
        let wanted = Features::SHADER_F16 | Features::SUBGROUP | Features::SHADER_INT64;
        let mut features = adapter.features() & wanted;
        let limits = Limits {
            max_buffer_size: offered.max_buffer_size,
            max_storage_buffer_binding_size: offered
                .max_storage_buffer_binding_size
                .min(offered.max_buffer_size)
                .min(1 << 31),
            // Training binds more than inference does, and burn sizes workgroups by the device.
            ..if cfg!(target_arch = "wasm32") { Limits::default() } else { offered }
        };
        if cooperative_side(adapter).is_some() {
            features |= Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        }
        Self::open_with(adapter, features, limits).await
    }

    /// Opens `adapter` with exactly these features and limits.
    pub async fn open_with(
        adapter: &wgpu::Adapter,
        features: Features,
        limits: Limits,
    ) -> Result<Self> {
        let context = Context::open(adapter, features, limits).await?;
        let cooperative_side = cooperative_side(adapter)
            .filter(|_| features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX));
        Ok(Self { context: Arc::new(context), cooperative_side })
    }

    /// The same device, keeping to the kernels that browsers have too.
    pub fn without_cooperative_matrices(&self) -> Self {
        Self { context: self.context.clone(), cooperative_side: None }
    }
}

/// The side of the largest square f16 fragments, summed in f32, that our kernel can use.
fn cooperative_side(adapter: &wgpu::Adapter) -> Option<u32> {
    let needed =
        Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
    let fits = adapter.features().contains(needed)
        && adapter.get_info().subgroup_max_size <= 32
        && adapter.limits().max_compute_workgroup_storage_size >= COOPERATIVE_WORKGROUP_BYTES;
    let shapes = fits.then(|| adapter.cooperative_matrix_properties())?;
    [16, 8].into_iter().find(|&side| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
                && (shape.ab_type, shape.cr_type)
                    == (CooperativeScalarType::F16, CooperativeScalarType::F32)
        })
    })
}
