//! PEFT's LoRA adapters.

use std::collections::BTreeMap;

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::NdTensorView;
use serde::Deserialize;

use crate::engine::Weights;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Config {
    peft_type: String,
    base_model_name_or_path: String,
    r: usize,
    lora_alpha: f32,
    #[serde(default)]
    use_rslora: bool,
    #[serde(default)]
    alpha_pattern: Option<BTreeMap<String, f32>>,
}

impl Config {
    fn parse(json: &[u8]) -> Result<Self> {
        let json =
            crate::document::decode_text(json).map_err(Error::model("adapter_config.json"))?;
        serde_json::from_str(&json).map_err(Error::model("adapter_config.json"))
    }
}

/// The hub name or the folder of the backbone that an `adapter_config.json` was trained on.
pub fn adapter_backbone(config: &[u8]) -> Result<String> {
    Ok(Config::parse(config)?.base_model_name_or_path)
}

/// Low-rank changes, by the name of the weights that they change. The default changes nothing.
#[derive(Clone, Default)]
pub struct Adapter {
    /// Multiplies each change.
    pub scale: f32,
    /// `B` and `A`, whose product is the change.
    pub factors: BTreeMap<String, [Weights; 2]>,
}

impl Adapter {
    /// Every tensor must find its place: one that is skipped would leave a silently wrong model.
    pub(super) fn new(
        config: &[u8],
        mut tensors: BTreeMap<String, Weights>,
        backbone: &BTreeMap<String, Weights>,
    ) -> Result<Self> {
        let Config { peft_type, r, lora_alpha, use_rslora, alpha_pattern, .. } =
            Config::parse(config)?;
        if peft_type != "LORA" || alpha_pattern.is_some_and(|pattern| !pattern.is_empty()) {
            return Err(Error::Model(
                "only LoRA adapters with one rank and alpha are supported".into(),
            ));
        }
        let mut factors = BTreeMap::new();
        for (name, weights) in backbone {
            let layer = name.strip_suffix(".weight").unwrap_or(name);
            let [rows, cols] = weights.shape();
            match ["B", "A"].map(|factor| tensors.remove(&format!("{layer}.lora_{factor}.weight")))
            {
                [None, None] => {}
                [Some(b), Some(a)] if b.shape() == [rows, r] && a.shape() == [r, cols] => {
                    factors.insert(name.clone(), [b, a]);
                }
                _ => {
                    let expected = format!("factors of {rows} × {r} and {r} × {cols}");
                    return Err(Error::Model(format!(
                        "the adapter of `{layer}` does not have {expected}"
                    )));
                }
            }
        }
        if let Some(name) = tensors.keys().next() {
            return Err(Error::Model(format!(
                "the adapter's `{name}` has no place in the backbone"
            )));
        }
        let rank = if use_rslora { (r as f32).sqrt() } else { r as f32 };
        Ok(Self { scale: lora_alpha / rank, factors })
    }

    /// `weights + scale · B · A`.
    pub(super) fn merge(&self, name: &str, weights: &Weights) -> Weights {
        let Some([b, a]) = self.factors.get(name) else { return weights.clone() };
        let (mut merged, b_values, a_values) = (weights.to_f32(), b.to_f32(), a.to_f32());
        GemmExecutor::<f32>::new()
            .gemm(
                &mut merged,
                GemmInputA::Unpacked(NdTensorView::from_data(b.shape(), b_values.as_slice())),
                GemmInputB::Unpacked(NdTensorView::from_data(a.shape(), a_values.as_slice())),
                GemmOptions { alpha: self.scale, beta: 1.0, ..Default::default() },
            )
            .expect("shapes are checked when the adapter is read");
        Weights::from_f32(weights.shape()[1], merged)
    }
}
