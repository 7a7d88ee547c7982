//! Chooses where models run, and says why.

use std::fmt;

use serde::{Deserialize, Serialize};
use wgpu::{AdapterInfo, DeviceType};

use super::gpu::Gpu;
use super::known_answer;
use crate::{Error, Result};

const NOT_TRIED: &str = "not tried: a better adapter was taken";

/// Which device the user asks for.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Preference {
    /// A real GPU that passes the known-answer check, else the CPU.
    #[default]
    Auto,
    /// Any adapter that passes the check, a software one too.
    Gpu,
    /// The CPU.
    Cpu,
}

/// Where models run.
#[derive(Clone)]
pub enum Device {
    /// On the processor.
    Cpu,
    /// On our WGSL kernels.
    Gpu(Gpu),
}

/// The device for a [`Preference`], and what was found of each adapter on the way.
pub struct Choice {
    /// The device that was taken.
    pub device: Device,
    /// Each adapter, best first, with why it was or was not taken.
    pub adapters: Vec<(wgpu::Adapter, String)>,
}

impl Device {
    /// Opens the best device that `preference` allows.
    pub async fn choose(preference: Preference) -> Result<Choice> {
        let mut choice = Choice { device: Self::Cpu, adapters: Vec::new() };
        if preference == Preference::Cpu {
            return Ok(choice);
        }
        for adapter in adapters().await {
            let verdict = if matches!(choice.device, Self::Gpu(_)) {
                NOT_TRIED.into()
            } else if preference == Preference::Auto && is_software(&adapter.get_info()) {
                "skipped: a software adapter is slower than the CPU engine".into()
            } else {
                match open_checked(&adapter).await {
                    Ok(gpu) => {
                        choice.device = Self::Gpu(gpu);
                        "taken: it passed the known-answer check".into()
                    }
                    Err(error) => format!("skipped: {error}"),
                }
            };
            choice.adapters.push((adapter, verdict));
        }
        if preference == Preference::Gpu && matches!(choice.device, Self::Cpu) {
            let cause = choice.adapters.first().map_or("no adapter was found", |(_, why)| why);
            return Err(Error::NoGpu(cause.into()));
        }
        Ok(choice)
    }
}

impl Choice {
    /// The device that was taken, and up to `most` in all of the same kind and interface that pass
    /// the same check. One card may be listed under several interfaces.
    pub async fn with_peers(self, most: usize) -> Vec<Device> {
        let mut devices = vec![self.device.clone()];
        let Device::Gpu(gpu) = self.device else { return devices };
        let kind = |info: &AdapterInfo| (info.backend, info.device_type);
        let untried = self.adapters.iter().filter(|(_, verdict)| verdict == NOT_TRIED);
        for (adapter, _) in
            untried.filter(|(adapter, _)| kind(&adapter.get_info()) == kind(gpu.info()))
        {
            if devices.len() < most {
                devices.extend(open_checked(adapter).await.map(Device::Gpu));
            }
        }
        devices
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "cpu"),
            Self::Gpu(gpu) => write!(f, "gpu: {}", describe(gpu.info())),
        }
    }
}

/// An adapter's name and interface, and whether it is only software.
pub fn describe(info: &AdapterInfo) -> String {
    let software = if is_software(info) { ", software" } else { "" };
    // Browsers withhold the name.
    let name = if info.name.is_empty() { "unnamed adapter" } else { &info.name };
    format!("{name} ({}{software})", info.backend)
}

/// Whether the adapter imitates a GPU on the processor.
pub fn is_software(info: &AdapterInfo) -> bool {
    info.device_type == DeviceType::Cpu
}

/// wgpu, as the environment sets it up.
pub fn instance() -> wgpu::Instance {
    wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env())
}

/// Every adapter, the likely fastest first.
pub async fn adapters() -> Vec<wgpu::Adapter> {
    let instance = instance();
    if cfg!(target_arch = "wasm32") {
        // A browser offers one adapter, on request.
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        return instance.request_adapter(&options).await.into_iter().collect();
    }
    let mut adapters = instance.enumerate_adapters(wgpu::Backends::PRIMARY).await;
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

async fn open_checked(adapter: &wgpu::Adapter) -> Result<Gpu> {
    let gpu = Gpu::open(adapter).await?;
    if known_answer::check(&gpu).await.is_ok() {
        return Ok(gpu);
    }
    // Cooperative matrices are experimental, and a failure stays with its device.
    let gpu = Gpu::open(adapter).await?.without_cooperative_matrices();
    known_answer::check(&gpu).await?;
    Ok(gpu)
}
