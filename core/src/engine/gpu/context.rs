//! One open device: its features, its transfers and its failures.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use futures::channel::oneshot;
use wgpu::{Buffer, BufferUsages, Features};

use super::recorder::Recorder;
use crate::{Error, Result};

const LARGE_WRITE_BYTES: usize = 4 << 20;

pub(super) struct Context {
    pub info: wgpu::AdapterInfo,
    pub features: Features,
    pub largest_binding: usize,
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    recorder: Mutex<Recorder>,
    /// The first failure. wgpu reports them apart from the call that caused them.
    failure: Arc<OnceLock<String>>,
    readbacks: AtomicU32,
}

impl Context {
    pub async fn open(
        adapter: &wgpu::Adapter,
        features: Features,
        limits: wgpu::Limits,
    ) -> Result<Self> {
        let largest_binding = limits.max_storage_buffer_binding_size as usize;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits,
            // SAFETY: this only permits cooperative matrices, whose one kernel keeps within its
            // own tiles and must pass the known-answer check.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(Error::device)?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        device.set_device_lost_callback(move |_, cause| {
            on_loss.get_or_init(|| format!("the GPU was lost: {cause}"));
        });
        let recorder = Mutex::new(Recorder::new(device.clone(), queue.clone()));
        let (info, readbacks) = (adapter.get_info(), AtomicU32::new(1));
        let adapter = adapter.clone();
        Ok(Self {
            info,
            features,
            largest_binding,
            adapter,
            device,
            queue,
            recorder,
            failure,
            readbacks,
        })
    }

    pub fn handles(&self) -> (&wgpu::Adapter, &wgpu::Device, &wgpu::Queue) {
        (&self.adapter, &self.device, &self.queue)
    }

    pub fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Copies parameters to a buffer of their own.
    pub fn constant(&self, bytes: &[u8]) -> Buffer {
        let buffer = self.storage(bytes.len());
        self.queue.write_buffer(&buffer, 0, bytes);
        // Until a submission, wgpu holds a second copy of all that was written.
        if bytes.len() >= LARGE_WRITE_BYTES {
            self.queue.submit([]);
        }
        buffer
    }

    /// A buffer of zeros, outside the pool.
    pub fn storage(&self, bytes: usize) -> Buffer {
        self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC)
    }

    /// Runs everything that is recorded, then returns the first `count` values of `source`.
    pub async fn read(&self, source: &Buffer, count: usize) -> Result<Vec<f32>> {
        let bytes = count * size_of::<f32>();
        let staging = self.buffer(bytes + size_of::<u32>(), BufferUsages::MAP_READ);
        // A driver that abandons a submission can leave zeros and no error, so a marker goes last.
        let marker = self.readbacks.fetch_add(1, Ordering::Relaxed).to_le_bytes();
        {
            let mut recorder = self.recorder();
            let marked = recorder.upload(&marker);
            recorder.submit(|encoder| {
                encoder.copy_buffer_to_buffer(source, 0, &staging, 0, bytes as u64);
                encoder.copy_buffer_to_buffer(
                    &marked,
                    0,
                    &staging,
                    bytes as u64,
                    marker.len() as u64,
                );
            });
        }
        let (sender, mapped) = oneshot::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |outcome| {
            // The receiver is gone when the question was cancelled.
            sender.send(outcome).ok();
        });
        self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(Error::device)?;
        let mapped = mapped.await;
        if let Some(failure) = self.failure.get() {
            return Err(Error::device(failure));
        }
        mapped.map_err(Error::device)?.map_err(Error::device)?;
        let view = staging.get_mapped_range(..).map_err(Error::device)?;
        if view[bytes..] != marker {
            return Err(Error::device("the GPU stopped before its work was done"));
        }
        Ok(bytemuck::pod_collect_to_vec(&view[..bytes]))
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages) -> Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage: usage | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    }
}
