//! Validates every variant of every kernel, and writes each kernel's parameters as a Rust struct,
//! so that the two languages cannot disagree about their layout.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{Module, ScalarKind, TypeInner};

#[path = "src/engine/gpu/kernel.rs"]
mod kernel;
use kernel::{Backward, Kernel, Product, Storage};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut structs = BTreeMap::new();
    for kernel in variants() {
        let source = kernel.source();
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{kernel:?}: {}", error.emit_to_string(&source)));
        Validator::new(ValidationFlags::all(), capabilities(kernel))
            .validate(&module)
            .unwrap_or_else(|error| panic!("{kernel:?}: {}", error.emit_to_string(&source)));
        if let Some(name) = params_name(kernel) {
            structs.insert(name.clone(), params_struct(&name, &module));
        }
    }
    let path = Path::new(&std::env::var("OUT_DIR")?).join("params.rs");
    Ok(std::fs::write(path, structs.into_values().collect::<String>())?)
}

/// `None` for a backward kernel that takes its forward kernel's parameters.
fn params_name(kernel: Kernel) -> Option<String> {
    let name = match kernel {
        Kernel::Backward(own @ (Backward::Product(_) | Backward::Activate)) => format!("{own:?}"),
        Kernel::Backward(_) => return None,
        _ => format!("{kernel:?}"),
    };
    Some(name.chars().take_while(char::is_ascii_alphabetic).collect())
}

fn variants() -> Vec<Kernel> {
    let mut kernels = vec![
        Kernel::NormHeads,
        Kernel::Rotary,
        Kernel::StoreKeys,
        Kernel::MeanPool,
        Kernel::Sample,
    ];
    let tiled = [false, true].map(|f16| Product::Tiled { f16 });
    let tiled = [tiled, [8, 16].map(|side| Product::Cooperative { side })].concat();
    let mut backward = Vec::from_iter(tiled.iter().copied().map(Backward::Product));
    backward.push(Backward::Activate);
    for storage in
        [Storage::F32, Storage::Int8, Storage::Grouped { bits: 8 }, Storage::Grouped { bits: 4 }]
    {
        let products = tiled.iter().copied().chain([Product::FewRows]);
        kernels.extend(products.map(|product| Kernel::Linear(storage, product)));
        kernels.push(Kernel::Embed(storage));
    }
    for on in [false, true] {
        kernels.extend(
            [4, 32, 64, 128].map(|head_size| Kernel::Attention { head_size, few_rows: on }),
        );
        kernels.extend([Kernel::Norm { subgroups: on }, Kernel::ScoreTokens { subgroups: on }]);
        backward.extend([Backward::Norm { subgroups: on }, Backward::Score { subgroups: on }]);
    }
    for head_size in [4, 128] {
        backward.extend([Backward::Queries { head_size }, Backward::Keys { head_size }]);
    }
    kernels.extend(backward.into_iter().map(Kernel::Backward));
    kernels
}

/// A variant that asks for no feature must be valid without any.
fn capabilities(kernel: Kernel) -> Capabilities {
    match kernel {
        Kernel::Linear(_, product) | Kernel::Backward(Backward::Product(product)) => {
            match product {
                Product::Tiled { f16: true } => Capabilities::SHADER_FLOAT16,
                Product::Cooperative { .. } => {
                    Capabilities::SHADER_FLOAT16
                        | Capabilities::SUBGROUP
                        | Capabilities::COOPERATIVE_MATRIX
                }
                _ => Capabilities::empty(),
            }
        }
        Kernel::Norm { subgroups: true }
        | Kernel::ScoreTokens { subgroups: true }
        | Kernel::Backward(
            Backward::Norm { subgroups: true } | Backward::Score { subgroups: true },
        ) => Capabilities::SUBGROUP,
        _ => Capabilities::empty(),
    }
}

fn params_struct(name: &str, module: &Module) -> String {
    let params = module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some("Params"));
    let Some(TypeInner::Struct { members, .. }) = params.map(|(_, ty)| &ty.inner) else {
        panic!("{name} has no `Params` struct");
    };
    let (mut fields, mut checks) = (String::new(), String::new());
    for member in members {
        let field = member.name.as_deref().expect("WGSL names its members");
        let ty = match module.types[member.ty].inner {
            TypeInner::Scalar(scalar) if scalar.kind == ScalarKind::Uint => "u32".into(),
            TypeInner::Scalar(scalar) if scalar.kind == ScalarKind::Float => "f32".into(),
            TypeInner::Vector { size, scalar } if scalar.kind == ScalarKind::Float => {
                format!("[f32; {}]", size as u8)
            }
            _ => panic!("{name}: `{field}` has a type that Rust is not told about"),
        };
        fields += &format!("pub {field}: {ty}, ");
        checks += &format!("assert!(std::mem::offset_of!({name}, {field}) == {}); ", member.offset);
    }
    format!(
        "#[repr(C)] #[derive(Clone, Copy, bytemuck::NoUninit)] pub struct {name} {{ {fields}}}\n\
         const _: () = {{ {checks}}};\n"
    )
}
