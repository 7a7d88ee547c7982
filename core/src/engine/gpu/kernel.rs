//! Each kernel's variants and their WGSL. The build script compiles this file too, to validate them.

macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))
    };
}

/// How a kernel's weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    F32,
    Int8,
    Grouped { bits: u8 },
}

/// How a linear map is spread over the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Product {
    Tiled { f16: bool },
    FewRows,
    Cooperative { side: u32 },
}

/// A variant of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kernel {
    Embed(Storage),
    Linear(Storage, Product),
    Norm {
        subgroups: bool,
    },
    NormHeads,
    Rotary,
    StoreKeys,
    Attention {
        head_size: usize,
        few_rows: bool,
    },
    ScoreTokens {
        subgroups: bool,
    },
    MeanPool,
    Sample,
    #[cfg(not(target_arch = "wasm32"))]
    Backward(Backward),
}

/// The kernels that only training needs.
#[cfg(not(target_arch = "wasm32"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backward {
    Product(Product),
    Activate,
    Norm { subgroups: bool },
    Score { subgroups: bool },
    Queries { head_size: usize },
    Keys { head_size: usize },
}

impl Kernel {
    /// The kernel's file, after the shared files that make it this variant.
    pub fn source(self) -> String {
        match self {
            Self::Embed(storage) => storage.source() + wgsl!("embed"),
            Self::Linear(storage, product) => {
                product.source()
                    + &storage.source()
                    + wgsl!("shared/activations")
                    + wgsl!("shared/linear_ends")
            }
            Self::Norm { subgroups } => {
                row_norm(subgroups) + wgsl!("shared/norm_ends") + wgsl!("norm")
            }
            Self::NormHeads => wgsl!("norm_heads").into(),
            Self::Rotary => wgsl!("rotary").into(),
            Self::StoreKeys => wgsl!("store_keys").into(),
            Self::Attention { head_size, few_rows: true } => {
                attention_ends(head_size) + wgsl!("attention_few")
            }
            Self::Attention { head_size, few_rows: false } => {
                attention_ends(head_size) + wgsl!("attention")
            }
            Self::ScoreTokens { subgroups } => {
                row_norm(subgroups) + wgsl!("shared/mixed_layers") + wgsl!("score_tokens")
            }
            Self::MeanPool => wgsl!("mean_pool").into(),
            Self::Sample => wgsl!("sample").into(),
            #[cfg(not(target_arch = "wasm32"))]
            Self::Backward(kernel) => kernel.source(),
        }
    }
}

#[cfg(not(target_arch = "wasm32"))]
impl Backward {
    fn source(self) -> String {
        let norm = |subgroups| row_norm(subgroups) + wgsl!("shared/row_norm_backward");
        let attention = |head_size| attention_ends(head_size) + wgsl!("shared/attention_backward");
        match self {
            Self::Product(product) => product.source() + wgsl!("shared/product_ends"),
            Self::Activate => [wgsl!("shared/activations"), wgsl!("activate")].concat(),
            Self::Norm { subgroups } => {
                norm(subgroups) + wgsl!("shared/norm_ends") + wgsl!("norm_backward")
            }
            Self::Score { subgroups } => {
                norm(subgroups) + wgsl!("shared/mixed_layers") + wgsl!("score_backward")
            }
            Self::Queries { head_size } => {
                attention(head_size) + wgsl!("attention_backward_queries")
            }
            Self::Keys { head_size } => attention(head_size) + wgsl!("attention_backward_keys"),
        }
    }
}

fn row_norm(subgroups: bool) -> String {
    let sum = if subgroups { wgsl!("shared/sum_subgroups") } else { wgsl!("shared/sum_workgroup") };
    [sum, wgsl!("shared/row_norm")].concat()
}

fn attention_ends(head_size: usize) -> String {
    format!("const HEAD_QUADS = {}u;\n{}", head_size / 4, wgsl!("shared/attention_ends"))
}

impl Storage {
    fn source(self) -> String {
        match self {
            Self::F32 => wgsl!("shared/weights_f32").into(),
            Self::Int8 => wgsl!("shared/weights_int8").into(),
            Self::Grouped { bits } => {
                format!("const BITS = {bits}u;\n{}", wgsl!("shared/weights_grouped"))
            }
        }
    }
}

impl Product {
    fn source(self) -> String {
        match self {
            Self::Tiled { f16: false } => [wgsl!("shared/tiles_f32"), wgsl!("linear")].concat(),
            Self::Tiled { f16: true } => [wgsl!("shared/tiles_f16"), wgsl!("linear")].concat(),
            Self::FewRows => wgsl!("linear_few").into(),
            Self::Cooperative { side } => format!(
                "enable wgpu_cooperative_matrix;\n{}const SIDE = {side}u;\n\
                 alias Left = coop_mat{side}x{side}<f16, A>;\n\
                 alias Right = coop_mat{side}x{side}<f16, B>;\n\
                 alias Sum = coop_mat{side}x{side}<f32, C>;\n{}",
                wgsl!("shared/tiles_f16"),
                wgsl!("linear_cooperative"),
            ),
        }
    }
}
