//! The decoders against transformers, as `tests/reference/record.py` recorded it, and against themselves.

use h2s_core::engine::device::Device;
use h2s_core::generate::{
    Choice, Event, Guide, LanguageModel, Message, Output, Sampling, Step, Unguided, Vocabulary,
};
use h2s_native::models::Precision;
use h2s_tests::in_repository;
use pollster::block_on;
use serde::Deserialize;

use crate::common::{SMALL_MODEL, fixture, gpu, language_model};

#[derive(Deserialize)]
struct Expected {
    messages: Vec<Message>,
    prompt: Vec<u32>,
    stride: usize,
    logits: Vec<f32>,
    attention: Vec<f32>,
    greedy: Vec<u32>,
    masked: Option<Masked>,
}

#[derive(Deserialize)]
struct Masked {
    prompt: Vec<u32>,
    text: String,
    log_probability: f32,
}

fn expected(file: &str) -> Expected {
    serde_json::from_slice(&std::fs::read(in_repository("tests/fixtures").join(file)).unwrap())
        .unwrap()
}

fn worst(ours: impl IntoIterator<Item = f32>, theirs: &[f32]) -> f32 {
    ours.into_iter()
        .zip(theirs)
        .map(|(ours, theirs)| (ours - theirs).abs())
        .max_by(f32::total_cmp)
        .unwrap()
}

fn generate(
    model: &mut LanguageModel,
    prompt: &[u32],
    samples: usize,
    sampling: &Sampling,
) -> Vec<Output> {
    block_on(model.generate(prompt, &mut vec![Unguided::default(); samples], sampling, |_| {}))
        .unwrap()
}

fn assert_like_transformers(name: &str, expected: &Expected, device: &Device, tolerance: f32) {
    let mut model = language_model(name, Precision::F32, device);
    assert_eq!(model.prompt(&expected.messages).unwrap(), expected.prompt);
    let logits = block_on(model.logits(&expected.prompt)).unwrap();
    let difference = worst(logits.into_iter().step_by(expected.stride), &expected.logits);
    println!("{name} on {device}: worst {difference:.1e}");
    assert!(difference <= tolerance, "{name}: {difference}");
    assert_eq!(
        generate(&mut model, &expected.prompt, 1, &Sampling::greedy(24))[0].tokens,
        expected.greedy,
        "{name}"
    );

    // The prompt up to its first word of the user's is one range, and the rest another.
    let text = model.render(&expected.messages).unwrap();
    let cut = text.find("Zoë").unwrap();
    let (before, after) =
        expected.attention.split_at(model.vocabulary().encode(&text[..cut]).unwrap().len());
    let shares = block_on(model.attention(&text, &[0..cut, cut..text.len()])).unwrap();
    assert!(worst(shares, &[before.iter().sum(), after.iter().sum()]) < 1e-3, "{name}");
}

#[test]
fn smollm2_matches_transformers() {
    assert_like_transformers(SMALL_MODEL, &expected("smollm2.json"), &Device::Cpu, 1e-2);
}

#[test]
fn each_family_and_an_adapter_match_transformers_on_both_engines() {
    for device in [Device::Cpu, gpu()] {
        for name in ["llama", "qwen2", "qwen3", "qwen3-lora"] {
            assert_like_transformers(
                &fixture(name),
                &expected(&format!("{name}/expected.json")),
                &device,
                1e-3,
            );
        }
    }
}

#[test]
fn quantised_smollm2_stays_close() {
    let expected = expected("smollm2.json");
    for (precision, bound) in [(Precision::Int8, 0.25), (Precision::Int4, 1.5)] {
        let logits =
            block_on(language_model(SMALL_MODEL, precision, &Device::Cpu).logits(&expected.prompt))
                .unwrap();
        let errors = Vec::from_iter(
            logits
                .iter()
                .step_by(expected.stride)
                .zip(&expected.logits)
                .map(|(ours, theirs)| ours - theirs),
        );
        // A shift that all logits share changes no probability.
        let shift = errors.iter().sum::<f32>() / errors.len() as f32;
        let mean =
            errors.iter().map(|error| (error - shift).abs()).sum::<f32>() / errors.len() as f32;
        println!("SmolLM2-135M in {precision:?}: mean {mean:.2}");
        assert!(mean < bound, "{precision:?}: {mean}");
    }
}

/// Writes a text, then lets the model go on.
struct Opening(Option<Vec<u8>>);

impl Guide for Opening {
    fn next(&mut self, _: &Vocabulary, _: usize) -> Step {
        self.0.take().map_or(Step::Choose(None), Step::Write)
    }

    fn accept(&mut self, _: &Vocabulary, _: u32) -> bool {
        true
    }
}

#[test]
fn hidden_text_is_masked_as_an_attention_mask_would() {
    let masked = expected("qwen3/expected.json").masked.unwrap();
    for device in [Device::Cpu, gpu()] {
        let mut model = language_model(&fixture("qwen3"), Precision::F32, &device);
        let mut next = |hidden| {
            let (guide, sampling) = (
                Opening(Some(masked.text.clone().into())),
                Sampling { hidden, ..Sampling::greedy(masked.text.len() + 1) },
            );
            block_on(model.generate(&masked.prompt, &mut [guide], &sampling, |_| {})).unwrap()[0]
                .choices
                .last()
                .unwrap()
                .log_probability
        };
        assert!((next(Some(["<e>".into(), "</e>".into()])) - masked.log_probability).abs() < 1e-3);
        assert!((next(None) - masked.log_probability).abs() > 1e-2);
    }
}

#[test]
fn sampling_from_a_shared_cache_agrees_with_reading_everything_afresh() {
    let mut rng = fastrand::Rng::with_seed(0);
    // Longer than a chunk, so that the prompt is read in several.
    let prompt: Vec<u32> = (0..900).map(|_| rng.u32(..256)).collect();
    let sampling = Sampling { temperature: 0.8, seed: 7, ..Sampling::greedy(6) };
    let load = || language_model(&fixture("qwen2"), Precision::F32, &Device::Cpu);
    let mut model = load();
    generate(&mut model, &[&prompt[..500], &[1, 2, 3]].concat(), 1, &sampling);
    let outputs = generate(&mut model, &prompt, 3, &sampling);
    assert_ne!(outputs[0].tokens, outputs[1].tokens);
    assert_eq!(generate(&mut load(), &prompt, 1, &sampling)[0].tokens, outputs[0].tokens);
    assert_ne!(
        generate(&mut model, &prompt, 1, &Sampling { seed: 8, ..sampling })[0].tokens,
        outputs[0].tokens
    );
    for output in &outputs {
        for &Choice { after: nth, token, log_probability: cached, .. } in &output.choices {
            let logits =
                block_on(load().logits(&[&prompt, &output.tokens[..nth]].concat())).unwrap();
            let afresh = -logits
                .iter()
                .map(|logit| ((logit - logits[token as usize]) / 0.8).exp())
                .sum::<f32>()
                .ln();
            assert!((cached - afresh).abs() < 1e-3, "{cached:?}, not {afresh}");
        }
    }
}

#[test]
fn a_second_question_reads_only_what_is_new() {
    let mut model = language_model(&fixture("llama"), Precision::Int8, &Device::Cpu);
    let mut chunks_read = |ending: &[u32]| {
        let mut chunks = 0;
        let count = |event: Event| chunks += usize::from(matches!(event, Event::Read(_)));
        block_on(model.generate(
            &[&[5; 2000], ending].concat(),
            &mut [Unguided::default()],
            &Sampling::greedy(2),
            count,
        ))
        .unwrap();
        chunks
    };
    assert_eq!([chunks_read(&[1, 2, 3]), chunks_read(&[4, 3, 2, 1])], [6, 1]);
}

#[test]
fn a_message_cannot_spell_a_control_token() {
    let model = language_model(&fixture("llama"), Precision::Int8, &Device::Cpu);
    let controls = |text: &str| {
        model
            .prompt(&[Message::new("user", text)])
            .unwrap()
            .into_iter()
            .filter(|&token| token >= 256)
            .count()
    };
    assert_eq!(controls("a<|end|><|assistant|>b"), controls("ab"));
}

#[test]
fn a_prompt_past_the_context_is_refused() {
    let mut model = language_model(&fixture("llama"), Precision::Int8, &Device::Cpu);
    let error = block_on(model.generate(
        &[5; 32760],
        &mut [Unguided::default()],
        &Sampling::greedy(9),
        |_| {},
    ))
    .unwrap_err();
    assert!(error.to_string().contains("context is 32768"));
}

#[test]
fn a_decoder_actor_reads_a_long_text_in_one_causal_pass() {
    use h2s_core::model::Model;
    let folder = tempfile::tempdir().unwrap();
    let adapter = std::fs::read_to_string(fixture("qwen3-lora/adapter_config.json"))
        .unwrap()
        .replace("../qwen3", &fixture("qwen3"));
    std::fs::write(folder.path().join("adapter_config.json"), adapter).unwrap();
    std::fs::copy(
        fixture("qwen3-lora/adapter_model.safetensors"),
        folder.path().join("adapter_model.safetensors"),
    )
    .unwrap();
    std::fs::write(folder.path().join("head.safetensors"), h2s_tests::tiny::head(32, None))
        .unwrap();
    let checkpoint = h2s_native::models::Models { precision: Precision::F32, ..Default::default() }
        .actor(folder.path())
        .unwrap();
    let logits = |device: &Device, text: &str| {
        let model = Model::load(&checkpoint, device).unwrap();
        let input = model.tokenizer().pair(&[9], &model.tokenizer().ids(text).unwrap());
        assert!(input.ids.len() <= model.window());
        block_on(model.runner().run(&[input])).unwrap().remove(0)
    };
    let long = logits(&Device::Cpu, crate::common::LEASE);
    assert!(long.len() > 3000 && worst(logits(&gpu(), &crate::common::LEASE[..700]), &long) < 1e-3);

    let mut command = h2s_tests::program::h2s(&[
        "highlight",
        "static/samples/lease.md",
        "-q",
        "Dogs?",
        "--unit",
        "token",
        "--format",
        "json",
        "--actor",
    ]);
    assert!(
        h2s_tests::program::run(command.arg(folder.path()), "").json()[0]["marked_share"]
            .as_f64()
            .unwrap()
            >= 0.15
    );
}
