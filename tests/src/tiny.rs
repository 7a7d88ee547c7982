//! A BERT actor of a few kilobytes, with fixed pseudo-random weights.

use bytes::Bytes;
use h2s_core::model::{ActorFiles, BackboneFiles};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

const WIDTH: usize = 8;
const INNER: usize = 16;
const LAYERS: usize = 4;

/// A safetensors file whose values depend on nothing but each tensor's name.
pub fn tensors(shapes: impl IntoIterator<Item = (String, [usize; 2])>) -> Bytes {
    serialise(shapes.into_iter().map(filled).collect())
}

fn filled((name, shape): (String, [usize; 2])) -> (String, [usize; 2], Vec<f32>) {
    let seed = name.bytes().fold(0, |seed, byte| (seed * 31 + usize::from(byte)) % 9973);
    let value = |at: usize| ((seed + at).pow(2) % 101) as f32 / 101.0 - 0.5;
    let offset = if name.to_lowercase().ends_with("norm.weight") { 1.0 } else { 0.0 };
    (name, shape, (0..shape[0] * shape[1]).map(|at| value(at) + offset).collect())
}

fn serialise(tensors: Vec<(String, [usize; 2], Vec<f32>)>) -> Bytes {
    let views = tensors.iter().map(|(name, shape, values)| {
        (name, TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values)).unwrap())
    });
    safetensors::serialize(views, None).unwrap().into()
}

fn tokenizer() -> Bytes {
    let tokenizer = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "unk_token": "[UNK]",
            "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "b": 4, "c": 5}},
    });
    tokenizer.to_string().into()
}

/// The backbone, which knows the words `a`, `b` and `c`.
pub fn backbone() -> BackboneFiles {
    let config = json!({
        "model_type": "bert", "vocab_size": 6, "hidden_size": WIDTH, "intermediate_size": INNER,
        "num_hidden_layers": LAYERS, "num_attention_heads": 2, "max_position_embeddings": 512,
        "type_vocab_size": 2, "layer_norm_eps": 1e-12, "hidden_act": "gelu",
    });
    let tables = [("word", 6), ("position", 512), ("token_type", 2)];
    let mut shapes = tables
        .map(|(name, rows)| (format!("embeddings.{name}_embeddings.weight"), [rows, WIDTH]))
        .to_vec();
    let mut add = |name: String, shape: [usize; 2]| {
        let outputs = if shape[0] == 1 { shape[1] } else { shape[0] };
        shapes.extend([(format!("{name}.weight"), shape), (format!("{name}.bias"), [1, outputs])]);
    };
    add("embeddings.LayerNorm".into(), [1, WIDTH]);
    for layer in 0..LAYERS {
        let name = |part: &str| format!("encoder.layer.{layer}.{part}");
        for part in ["self.query", "self.key", "self.value", "output.dense"] {
            add(name(&format!("attention.{part}")), [WIDTH, WIDTH]);
        }
        add(name("attention.output.LayerNorm"), [1, WIDTH]);
        add(name("intermediate.dense"), [INNER, WIDTH]);
        add(name("output.dense"), [WIDTH, INNER]);
        add(name("output.LayerNorm"), [1, WIDTH]);
    }
    BackboneFiles {
        config: config.to_string().into(),
        tokenizer: tokenizer(),
        weights: vec![tensors(shapes)],
    }
}

/// A ModernBERT of the same size and words.
pub fn modern_backbone() -> BackboneFiles {
    let config = json!({
        "model_type": "modernbert", "vocab_size": 6, "hidden_size": WIDTH, "intermediate_size": INNER,
        "num_hidden_layers": LAYERS, "num_attention_heads": 2, "max_position_embeddings": 512,
        "hidden_activation": "gelu", "norm_eps": 1e-5, "norm_bias": false, "attention_bias": false,
        "mlp_bias": false, "global_attn_every_n_layers": 3, "global_rope_theta": 1e4, "local_attention": 8,
    });
    let ends = [
        ("embeddings.tok_embeddings", [6, WIDTH]),
        ("embeddings.norm", [1, WIDTH]),
        ("final_norm", [1, WIDTH]),
    ];
    let parts = [
        ("attn.Wqkv", [3 * WIDTH, WIDTH]),
        ("attn.Wo", [WIDTH, WIDTH]),
        ("mlp_norm", [1, WIDTH]),
        ("mlp.Wi", [2 * INNER, WIDTH]),
        ("mlp.Wo", [WIDTH, INNER]),
    ];
    let layers = (0..LAYERS).flat_map(|layer| {
        let parts = parts.into_iter().chain((layer > 0).then_some(("attn_norm", [1, WIDTH])));
        parts.map(move |(part, shape)| (format!("layers.{layer}.{part}.weight"), shape))
    });
    let shapes = layers.chain(ends.map(|(name, shape)| (format!("{name}.weight"), shape)));
    BackboneFiles {
        config: config.to_string().into(),
        tokenizer: tokenizer(),
        weights: vec![tensors(shapes)],
    }
}

/// Writes a backbone as the hub lays it out.
pub fn write(backbone: &BackboneFiles, folder: &std::path::Path) {
    std::fs::create_dir_all(folder).unwrap();
    let files = [
        ("config.json", &backbone.config),
        ("tokenizer.json", &backbone.tokenizer),
        ("model.safetensors", &backbone.weights[0]),
    ];
    files.into_iter().for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes).unwrap());
}

/// A head for a backbone of this width.
pub fn head(width: usize, temperature: Option<f32>) -> Bytes {
    let sizes = [
        ("mix", 4),
        ("norm.weight", width),
        ("norm.bias", width),
        ("head.weight", width),
        ("head.bias", 1),
    ];
    let tensors = sizes.into_iter().map(|(name, size)| filled((name.into(), [1, size])));
    serialise(
        tensors
            .chain(temperature.map(|value| ("temperature".into(), [1, 1], vec![value])))
            .collect(),
    )
}

/// An adapter and a head for the backbone, which it calls `tests/tiny`.
pub fn actor() -> ActorFiles {
    let config = json!({"peft_type": "LORA", "base_model_name_or_path": "tests/tiny", "r": 2, "lora_alpha": 4});
    let name =
        |factor| format!("base_model.model.encoder.layer.3.output.dense.lora_{factor}.weight");
    let adapter = tensors([(name("A"), [2, INNER]), (name("B"), [WIDTH, 2])]);
    ActorFiles { adapter_config: config.to_string().into(), adapter, head: head(WIDTH, None) }
}
