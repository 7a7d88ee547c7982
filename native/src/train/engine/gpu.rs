//! Our WGSL on the tensors of burn-wgpu, on the device that inference opened.

use anyhow::Result;
use burn::backend::ops::FloatTensorOps;
use burn::backend::wgpu::{
    CubeTensor, KernelSource, SourceKernel, SourceTemplate, WgpuSetup, into_contiguous,
    try_init_device,
};
use burn::backend::{Cube, CubeDevice, DType};
use burn::cubecl::prelude::KernelId;
use burn::cubecl::server::{Handle, KernelArguments};
use burn::cubecl::{CubeCount, CubeDim};
use h2s_core::engine::device::instance;
use h2s_core::engine::gpu::{Gpu, Kernel, Launch, places};
use h2s_core::engine::{Activation, Heads, Segment, Weights};

use super::{Attending, Kernels, Normalising, shape_of};

#[derive(Clone)]
pub(super) struct GpuKernels {
    gpu: Gpu,
    device: CubeDevice,
    /// Whether products are computed on f16 tiles.
    rounds: bool,
    overflowed: CubeTensor,
}

pub(super) struct Frozen {
    /// One row an output.
    weights: CubeTensor,
    bias: Option<CubeTensor>,
}

pub(super) struct Layout {
    places: CubeTensor,
    shared: usize,
}

struct Source(Kernel);

impl KernelSource for Source {
    /// burn cuts its tensors from a few large buffers, and a dispatch can use one in only one way.
    fn source(&self) -> SourceTemplate {
        let writable = |source: String, access| source.replace(access, "var<storage, read_write>");
        SourceTemplate::new(
            ["var<uniform>", "var<storage, read>"].into_iter().fold(self.0.source(), writable),
        )
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.0)
    }

    fn lang(&self) -> &'static str {
        "wgsl"
    }
}

fn dense(x: &CubeTensor) -> CubeTensor {
    into_contiguous(x.clone())
}

/// A dense tensor that a kernel may change in place.
fn own(x: CubeTensor) -> CubeTensor {
    into_contiguous(if x.can_mut() { x } else { x.copy() })
}

impl GpuKernels {
    pub fn new(gpu: &Gpu, may_round: bool) -> Result<Self> {
        let (adapter, device, queue) = gpu.handles();
        let setup = WgpuSetup {
            instance: instance(),
            adapter: adapter.clone(),
            device: device.clone(),
            queue: queue.clone(),
            backend: gpu.info().backend,
        };
        let device = CubeDevice::Wgpu(try_init_device(setup, Default::default())?);
        let overflowed = Cube::float_from_data([[0.0f32]].into(), &device);
        Ok(Self { gpu: gpu.clone(), device, rounds: may_round && gpu.has_f16(), overflowed })
    }

    fn tensor(&self, shape: [usize; 2], handle: Handle) -> CubeTensor {
        CubeTensor::new_contiguous(
            self.device.client(),
            self.device.clone(),
            shape.into(),
            handle,
            DType::F32,
        )
    }

    fn empty(&self, shape: [usize; 2]) -> CubeTensor {
        self.tensor(shape, self.device.client().empty(shape[0] * shape[1] * size_of::<f32>()))
    }

    fn filled(&self, cols: usize, value: f32) -> CubeTensor {
        self.upload(cols, vec![value; cols])
    }

    /// `tensors` are the kernel's bindings after its parameters.
    fn launch(&self, launch: Launch, tensors: &[&CubeTensor]) {
        let Launch { kernel, mut params, workgroups: [x, y], .. } = launch;
        // WGSL rounds a struct's size up to that of its widest member.
        params.resize(params.len().next_multiple_of(16), 0);
        let client = self.device.client();
        let handles = [client.create_from_slice(&params)]
            .into_iter()
            .chain(tensors.iter().map(|x| x.handle.clone()));
        let arguments = KernelArguments::new().with_buffers(handles.map(Handle::binding).collect());
        // The source states its own workgroup size.
        let kernel = SourceKernel::new(Source(kernel), CubeDim::new_1d(1));
        client.launch(Box::new(kernel), CubeCount::Static(x as u32, y as u32, 1), arguments);
    }

    /// Launches a kernel whose last binding is a new tensor of this shape.
    fn compute(&self, launch: Launch, inputs: &[&CubeTensor], shape: [usize; 2]) -> CubeTensor {
        let (inputs, out) = (Vec::from_iter(inputs.iter().copied().map(dense)), self.empty(shape));
        self.launch(launch, &Vec::from_iter(inputs.iter().chain([&out])));
        out
    }
}

impl Kernels for GpuKernels {
    type Backend = Cube;
    type Frozen = Frozen;
    type Layout = Layout;

    fn device(&self) -> &CubeDevice {
        &self.device
    }

    fn freeze(&self, weights: &Weights, bias: Vec<f32>) -> h2s_core::Result<Frozen> {
        self.gpu.check_fits(weights.shape())?;
        let has_bias = bias.iter().any(|&value| value != 0.0);
        Ok(Frozen {
            weights: self.upload(weights.shape()[1], weights.to_f32()),
            bias: has_bias.then(|| self.upload(bias.len(), bias)),
        })
    }

    fn layout(&self, segments: &[Segment], shared: usize) -> Layout {
        let places = places(segments);
        let handle = self.device.client().create_from_slice(bytemuck::cast_slice(&places));
        Layout { places: self.tensor([places.len(), 4], handle), shared }
    }

    fn linear(&self, x: &CubeTensor, map: &Frozen, residual: Option<&CubeTensor>) -> CubeTensor {
        let product = self.product(x, &Cube::float_transpose(map.weights.clone()), None);
        map.bias.iter().chain(residual).cloned().fold(product, Cube::float_add)
    }

    fn linear_backward(&self, upstream: &CubeTensor, map: &Frozen) -> CubeTensor {
        self.product(upstream, &map.weights, None)
    }

    fn product(&self, a: &CubeTensor, b: &CubeTensor, onto: Option<CubeTensor>) -> CubeTensor {
        let ([rows, depth], [_, cols]) = (shape_of(a), shape_of(b));
        let strides = [a, b].map(|x| [0, 1].map(|axis| x.meta.strides()[axis]));
        let launch =
            self.gpu.plan_product([rows, depth, cols], strides, onto.is_some(), self.rounds);
        let out = onto.map_or_else(|| self.empty([rows, cols]), own);
        self.launch(launch, &[a, b, &out, &self.overflowed]);
        out
    }

    fn activate(&self, outputs: &CubeTensor, activation: Activation) -> CubeTensor {
        let [rows, cols] = shape_of(outputs);
        let launch = self.gpu.plan_activate([rows, cols], activation, false);
        self.compute(launch, &[outputs, outputs], [rows, activation.columns(cols)])
    }

    fn activate_backward(
        &self,
        outputs: &CubeTensor,
        upstream: &CubeTensor,
        activation: Activation,
    ) -> CubeTensor {
        let shape = shape_of(outputs);
        self.compute(self.gpu.plan_activate(shape, activation, true), &[outputs, upstream], shape)
    }

    fn norm(&self, x: &CubeTensor, norm: &Normalising<Self>, bias: &CubeTensor) -> CubeTensor {
        let launch = self.gpu.plan_norm(shape_of(x), norm.centres, norm.epsilon);
        self.compute(launch, &[x, &norm.gain, bias], shape_of(x))
    }

    fn norm_backward(
        &self,
        x: &CubeTensor,
        upstream: &CubeTensor,
        norm: &Normalising<Self>,
    ) -> CubeTensor {
        let launch = self.gpu.plan_norm_backward(shape_of(x), norm.centres, norm.epsilon);
        self.compute(launch, &[x, &norm.gain, upstream], shape_of(x))
    }

    fn rotary(
        &self,
        qkv: CubeTensor,
        layout: &Layout,
        heads: Heads,
        angles: &CubeTensor,
    ) -> CubeTensor {
        let qkv = own(qkv);
        self.launch(
            self.gpu.plan_rotary(shape_of(&qkv), heads),
            &[&layout.places, &dense(angles), &qkv],
        );
        qkv
    }

    fn attention(&self, qkv: &CubeTensor, how: &Attending<Self>) -> CubeTensor {
        let (Attending { layout, heads, reach }, [rows, _]) = (how, shape_of(qkv));
        let launch = self.gpu.plan_attention(rows, layout.shared, *heads, *reach, false);
        self.compute(launch, &[qkv, qkv, &layout.places], [rows, heads.queries * heads.size])
    }

    fn attention_backward(
        &self,
        qkv: &CubeTensor,
        attended: &CubeTensor,
        upstream: &CubeTensor,
        how: &Attending<Self>,
    ) -> CubeTensor {
        let (Attending { layout, heads, reach }, [rows, cols]) = (how, shape_of(qkv));
        let [queries, keys] = self.gpu.plan_attention_backward(rows, layout.shared, *heads, *reach);
        let [qkv, attended, upstream] = [qkv, attended, upstream].map(dense);
        let (out, totals) = (self.empty([rows, cols]), self.empty([rows, 2 * heads.queries]));
        let tensors = [&qkv, &qkv, &layout.places, &out, &upstream, &totals, &attended];
        self.launch(queries, &tensors);
        self.launch(keys, &tensors[..6]);
        out
    }

    fn score(
        &self,
        layers: &[CubeTensor; 4],
        mix: [f32; 4],
        norm: &Normalising<Self>,
    ) -> CubeTensor {
        let ([a, b, c, d], [rows, cols]) = (layers, shape_of(&layers[0]));
        let launch = self.gpu.plan_score([rows, cols], mix, norm.centres, [norm.epsilon, 0.0, 1.0]);
        self.compute(
            launch,
            &[a, b, c, d, &norm.gain, &self.filled(cols, 0.0), &self.filled(cols, 1.0)],
            [rows, 1],
        )
    }

    fn score_backward(
        &self,
        layers: &[CubeTensor; 4],
        upstream: &CubeTensor,
        mix: [f32; 4],
        norm: &Normalising<Self>,
    ) -> [CubeTensor; 2] {
        let ([a, b, c, d], shape) = (layers, shape_of(&layers[0]));
        let launch = self.gpu.plan_score_backward(shape, mix, norm.centres, norm.epsilon);
        let gradient = self.empty(shape);
        let standardised =
            self.compute(launch, &[a, b, c, d, &norm.gain, upstream, &gradient], shape);
        [gradient, standardised]
    }

    fn needs_loss_scale(&self) -> bool {
        self.rounds
    }

    fn has_overflowed(&self) -> Result<bool> {
        let flag = self.download(self.overflowed.clone())?;
        // The flag is cleared in place, by a product of zeros.
        let zero = self.filled(1, 0.0);
        let launch = self.gpu.plan_product([1; 3], [[1; 2]; 2], false, false);
        self.launch(launch, &[&zero, &zero, &self.overflowed, &self.overflowed]);
        Ok(flag[0] != 0.0)
    }
}
