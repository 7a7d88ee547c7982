//! Collects dispatches and submits them, reusing pipelines and bind groups.

use std::collections::{HashMap, HashSet};

use wgpu::{BindGroup, Buffer, BufferBindingType, BufferUsages, ComputePipeline};

use super::Launch;
use super::kernel::Kernel;
use super::pool::{Lease, Pool};

/// WebGPU's default alignment of uniform offsets.
const PARAMS_STRIDE: usize = 256;
const MOST_DISPATCHES: usize = 256;
/// Multiply-adds in a submission. Drivers reset a device that is busy with one for seconds.
const MOST_WORK: u64 = 20_000_000_000;
/// Bind groups keep their buffers alive, so the cache is emptied when it gets this large.
const MOST_BIND_GROUPS: usize = 8192;

pub(super) struct Recorder {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pool: Pool,
    pipelines: HashMap<Kernel, (ComputePipeline, wgpu::BindGroupLayout)>,
    bind_groups: HashMap<(Kernel, Vec<Buffer>), BindGroup>,
    params: Buffer,
    pending: Pending,
}

#[derive(Default)]
struct Pending {
    dispatches: Vec<(ComputePipeline, BindGroup, [usize; 2])>,
    params: Vec<u8>,
    /// The buffers that these dispatches use.
    used: HashSet<Buffer>,
    work: u64,
}

impl Recorder {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let params = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("params"),
            size: (MOST_DISPATCHES * PARAMS_STRIDE) as u64,
            usage: BufferUsages::UNIFORM | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self {
            device,
            queue,
            pool: Pool::default(),
            pipelines: HashMap::new(),
            bind_groups: HashMap::new(),
            params,
            pending: Pending::default(),
        }
    }

    pub fn lease(&mut self, bytes: usize) -> Lease {
        self.pool.lease(&self.device, bytes, |_| true)
    }

    pub fn upload(&mut self, bytes: &[u8]) -> Lease {
        // A queue write lands before the whole submission, so it must spare what that still reads.
        let is_idle = |buffer: &Buffer| !self.pending.used.contains(buffer);
        let buffer = self.pool.lease(&self.device, bytes.len(), is_idle);
        self.queue.write_buffer(&buffer, 0, bytes);
        buffer
    }

    /// The kernel's bindings are the parameters, the inputs, then the output.
    pub fn record(&mut self, launch: Launch, inputs: &[&Buffer], output: &Buffer) {
        let kernel = launch.kernel;
        let (pipeline, layout) = (self.pipelines.entry(kernel))
            .or_insert_with(|| compile(&self.device, kernel, inputs.len()));
        if self.bind_groups.len() >= MOST_BIND_GROUPS {
            self.bind_groups.clear();
        }
        let buffers: Vec<_> =
            inputs.iter().chain([&output]).map(|&buffer| buffer.clone()).collect();
        self.pending.used.extend(buffers.iter().cloned());
        let bind_group = (self.bind_groups.entry((kernel, buffers)))
            .or_insert_with_key(|(_, buffers)| bind(&self.device, layout, &self.params, buffers));

        let pending = &mut self.pending;
        pending.dispatches.push((pipeline.clone(), bind_group.clone(), launch.workgroups));
        pending.params.extend_from_slice(&launch.params);
        pending.params.resize(pending.dispatches.len() * PARAMS_STRIDE, 0);
        pending.work += launch.work;
        if pending.dispatches.len() == MOST_DISPATCHES || pending.work >= MOST_WORK {
            self.submit(|_| {});
        }
    }

    /// Drops the bind groups that would keep a replaced buffer alive.
    pub fn forget(&mut self, buffer: &Buffer) {
        self.bind_groups.retain(|(_, buffers), _| !buffers.contains(buffer));
    }

    /// Submits what is pending, followed by whatever `finish` encodes.
    pub fn submit(&mut self, finish: impl FnOnce(&mut wgpu::CommandEncoder)) {
        let pending = std::mem::take(&mut self.pending);
        self.queue.write_buffer(&self.params, 0, &pending.params);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (slot, (pipeline, bind_group, [x, y])) in pending.dispatches.iter().enumerate() {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bind_group, &[(slot * PARAMS_STRIDE) as u32]);
            pass.dispatch_workgroups(*x as u32, *y as u32, 1);
        }
        drop(pass);
        finish(&mut encoder);
        self.queue.submit([encoder.finish()]);
    }
}

fn compile(
    device: &wgpu::Device,
    kernel: Kernel,
    inputs: usize,
) -> (ComputePipeline, wgpu::BindGroupLayout) {
    let label = format!("{kernel:?}");
    let label = Some(label.as_str());
    let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding {
                0 => BufferBindingType::Uniform,
                _ => BufferBindingType::Storage { read_only: binding <= inputs },
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..inputs + 2).map(entry).collect();
    let bindings = device
        .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&bindings)],
        immediate_size: 0,
    });
    let source = wgpu::ShaderSource::Wgsl(kernel.source().into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
        entry_point: Some("main"),
        // Every kernel writes its workgroup memory before it reads it.
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    (pipeline, bindings)
}

fn bind(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    params: &Buffer,
    buffers: &[Buffer],
) -> BindGroup {
    let size = wgpu::BufferSize::new(PARAMS_STRIDE as u64);
    let slot =
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: params, offset: 0, size });
    let resources = [slot].into_iter().chain(buffers.iter().map(Buffer::as_entire_binding));
    let entries: Vec<_> = (0..)
        .zip(resources)
        .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
        .collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
