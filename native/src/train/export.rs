//! Trained parameters as a model: in memory, or in the files that we, transformers and PEFT load.

use anyhow::Result;
use h2s_core::engine::Weights;
use h2s_core::model::{Adapter, Checkpoint, HEAD};
use serde_json::{Value, json};

use super::parameters::factor_names;
use super::tensor_file::serialise;
use super::{Parameters, Trained, Tuning};
use crate::models::{TUNED_KEY, Unpacked};

/// What transformers looks for in a file's metadata.
const FORMAT_NOTE: [&str; 2] = ["format", "pt"];

impl Parameters {
    /// The model that these values make of `base`.
    pub fn applied(&self, base: &Checkpoint, tuning: &Tuning) -> Checkpoint {
        let weights = |name: &String| {
            self.slots
                .get(name)
                .map(|slot| Weights::from_f32(slot.shape[1], self.values[slot.index].clone()))
        };
        let factors = |name: &String| {
            let [b, a] = factor_names(name.trim_end_matches(".weight"));
            Some((name.clone(), [weights(&b)?, weights(&a)?]))
        };
        let names = || base.tensors().keys();
        let adapter = Adapter {
            scale: (tuning.alpha / tuning.rank as f64) as f32,
            factors: names().filter_map(factors).collect(),
        };
        base.clone()
            .with_tensors(names().filter_map(|name| Some((name.clone(), weights(name)?))))
            .with_factors(adapter)
    }

    /// An adapter for `base` or, if its own weights were trained, the whole model; and any head.
    pub fn export(&self, base: &Unpacked, tuning: &Tuning) -> Result<Vec<(&'static str, Vec<u8>)>> {
        export(self.applied(&base.checkpoint, tuning), base, tuning)
    }

    /// The whole model, with any adapter merged into it.
    pub fn export_merged(
        &self,
        base: &Unpacked,
        tuning: &Tuning,
    ) -> Result<Vec<(&'static str, Vec<u8>)>> {
        export(
            self.applied(&base.checkpoint, tuning).merged(),
            base,
            &Tuning { weights: Trained::All, ..tuning.clone() },
        )
    }
}

fn export(
    model: Checkpoint,
    base: &Unpacked,
    tuning: &Tuning,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let ((model, adapter), writes) = (model.split(), !base.checkpoint.is_actor());
    let file = |tensors: Vec<(String, &Weights)>| {
        let values = Vec::from_iter(tensors.iter().map(|(_, weights)| weights.to_f32()));
        let entries = tensors.into_iter().zip(&values).map(|((name, weights), values)| {
            let is_matrix =
                ["head.weight", ".lora_", "_embeddings"].iter().any(|part| name.contains(part));
            let shape = weights.shape();
            (name, shape[usize::from(shape[0] == 1 && !is_matrix)..].into(), values.as_slice())
        });
        serialise(entries, tuning.save_f16, FORMAT_NOTE)
    };
    // An actor's backbone loads as an `AutoModel`, and a language model as an `AutoModelForCausalLM`.
    let wrapped = |name: &str| {
        format!("{}{name}", if writes && !name.starts_with("lm_head") { "model." } else { "" })
    };
    let tensors = || model.tensors().iter();
    let mut files = if tuning.weights == Trained::Lora {
        let maps = Vec::from_iter(
            adapter.factors.keys().map(|name| wrapped(name.trim_end_matches(".weight"))),
        );
        let factors = maps.iter().zip(adapter.factors.values()).flat_map(|(map, factors)| {
            factor_names(&format!("base_model.model.{map}")).into_iter().zip(factors)
        });
        let config = json!({
            "peft_type": "LORA",
            "task_type": writes.then_some("CAUSAL_LM"),
            "base_model_name_or_path": base.backbone,
            "r": tuning.rank,
            "lora_alpha": tuning.alpha,
            "target_modules": maps,
        });
        vec![
            ("adapter_config.json", serde_json::to_vec_pretty(&config)?),
            ("adapter_model.safetensors", file(factors.collect())?),
        ]
    } else {
        let [config, tokenizer] = model.files();
        let mut config: serde_json::Map<String, Value> = serde_json::from_slice(config)?;
        config.remove("torch_dtype");
        config.insert("dtype".into(), if tuning.save_f16 { "float16" } else { "float32" }.into());
        config.extend(writes.then(|| (TUNED_KEY.into(), true.into())));
        let own = tensors()
            .filter(|(name, _)| !name.starts_with(HEAD))
            .map(|(name, weights)| (wrapped(name), weights));
        let mut files = vec![
            ("config.json", serde_json::to_vec_pretty(&config)?),
            ("tokenizer.json", tokenizer.to_vec()),
            ("model.safetensors", file(own.collect())?),
        ];
        files.extend(
            base.chat
                .iter()
                .flat_map(|chat| chat.named())
                .map(|(name, bytes)| (name, bytes.to_vec())),
        );
        files
    };
    if !writes {
        files.push((
            "head.safetensors",
            file(
                tensors()
                    .filter_map(|(name, weights)| Some((name.strip_prefix(HEAD)?.into(), weights)))
                    .collect(),
            )?,
        ));
    }
    Ok(files)
}
