//! SFT's and GRPO's steps against PyTorch, as `tests/reference/training.py` recorded them, and
//! against the sampler.

use std::collections::BTreeMap;

use h2s_core::ask::{Blocks, Constraint};
use h2s_core::document::Document;
use h2s_core::engine::device::Device;
use h2s_core::generate::{Choice, LanguageModel, Sampling};
use h2s_native::models::Models;
use h2s_native::train::engine::{Group, Inputs, Learner, LossScale, Objective};
use h2s_native::train::h2s::Grpo;
use h2s_native::train::h2s::loss::{Improvement, imitation};
use h2s_native::train::{Arithmetic, Parameters, Recompute, Trained, Tuning};
use serde::Deserialize;

use crate::common::{fixture, gpu};

#[derive(Deserialize)]
struct Recorded {
    prompt: Vec<u32>,
    texts: Vec<Vec<u32>>,
    drawn: Vec<Vec<f32>>,
    start: Vec<f32>,
    rewards: Vec<f64>,
    how: Grpo,
    sft: Step,
    grpo: Step,
}

#[derive(Deserialize)]
struct Step {
    loss: f32,
    /// Each one's norm, and its product with a wave.
    gradients: BTreeMap<String, [f32; 2]>,
}

fn exact() -> Tuning {
    Tuning { rank: 2, alpha: 3.0, arithmetic: Arithmetic::F32, ..Default::default() }
}

/// With two of everything, so that two devices each have a share.
fn assert_like_pytorch(devices: &[Device], recompute: Recompute) {
    let Recorded { prompt, texts, drawn, start, rewards, how, sft, grpo } =
        serde_json::from_slice(&std::fs::read(fixture("training.json")).unwrap()).unwrap();
    let (model, tuning) = (
        Models::default().unpacked_decoder(&fixture("qwen3-lora")).unwrap(),
        Tuning { recompute, ..exact() },
    );
    let (parameters, base) = Parameters::new(&model.checkpoint, &tuning).unwrap();
    let learner = Learner::new(&base, &parameters, &tuning, devices, 512).unwrap();
    let check = |groups: &[Group], objective: Objective, expected: &Step| {
        let (loss, gradients) = learner
            .gradients(&parameters, Inputs::Groups(groups), objective, 0, &mut LossScale::default())
            .unwrap();
        assert!((loss - expected.loss).abs() < 1e-4, "{loss}, not {}", expected.loss);
        assert_eq!(gradients.len(), expected.gradients.len());
        for (name, &[norm, wave]) in &expected.gradients {
            let values = &gradients[parameters.slots[name].index];
            let ours = [
                values.iter().map(|value| value * value).sum::<f32>().sqrt(),
                (0..).zip(values).map(|(at, value)| (at as f32).sin() * value).sum(),
            ];
            assert!(
                (ours[0] - norm).abs().max((ours[1] - wave).abs()) < 1e-3 * norm,
                "{name}: {ours:?}, not {norm} and {wave}"
            );
        }
    };

    let taught = texts.iter().map(|text| (text.clone(), Choice::each_of(text, 0))).collect();
    let groups = vec![Group { prompt: prompt.clone(), texts: taught, temperature: 1.0 }; 2];
    check(&groups, &imitation(&groups), &sft);

    let sampled = |(text, drawn): (&Vec<u32>, &Vec<f32>)| {
        let among_even = |(choice, &log_probability)| Choice {
            allowed: Some([0x5555_5555; 9].into()),
            log_probability,
            ..choice
        };
        (text.clone(), Choice::each_of(text, 1).into_iter().zip(drawn).map(among_even).collect())
    };
    let groups = vec![
        Group {
            prompt,
            texts: texts.iter().zip(&drawn).map(sampled).collect(),
            temperature: how.temperature as f32
        };
        2
    ];
    let loss = Improvement::new(&groups, &vec![rewards; 2], &vec![start; 2], 2, &how);
    check(&groups, &|nth, first, likelihoods| loss.slope(nth, first, likelihoods), &grpo);
}

#[test]
fn both_steps_match_pytorch_on_the_cpu() {
    assert_like_pytorch(&[Device::Cpu], Recompute::Never);
    assert_like_pytorch(&[Device::Cpu], Recompute::Always);
}

#[test]
fn both_steps_match_pytorch_on_one_gpu_and_on_two() {
    assert_like_pytorch(&[gpu()], Recompute::Never);
    assert_like_pytorch(&[gpu(), gpu()], Recompute::Always);
}

/// One model's head is tied to its embeddings, and the other's is not.
#[test]
fn the_heads_own_gradient_matches_finite_differences() {
    let text = Vec::from_iter((0..20).map(|at| at * 7 % 11));
    let groups = [Group {
        prompt: vec![3, 1, 4],
        texts: vec![(text.clone(), Choice::each_of(&text, 5))],
        temperature: 1.0,
    }];
    for (name, head, device) in
        [("qwen2", "embed_tokens.weight", gpu()), ("llama", "lm_head.weight", Device::Cpu)]
    {
        let tuning = Tuning { weights: Trained::All, ..exact() };
        let (parameters, base) = Parameters::new(
            &Models::default().unpacked(&fixture(name)).unwrap().checkpoint,
            &tuning,
        )
        .unwrap();
        let (learner, index) = (
            Learner::new(&base, &parameters, &tuning, &[device], 512).unwrap(),
            parameters.slots[head].index,
        );
        let run = |parameters: &Parameters| {
            learner
                .gradients(
                    parameters,
                    Inputs::Groups(&groups),
                    &imitation(&groups),
                    0,
                    &mut LossScale::default(),
                )
                .unwrap()
        };
        let gradient = run(&parameters).1.remove(index);
        let [up, down] = [1e-4, -1e-4].map(|step| {
            let mut moved = parameters.clone();
            moved.values[index]
                .iter_mut()
                .zip(0..)
                .for_each(|(value, at)| *value += step * (at as f32).sin());
            run(&moved).0
        });
        let (measured, claimed) = (
            (up - down) / 2e-4,
            (0..).zip(gradient).map(|(at, value)| (at as f32).sin() * value).sum::<f32>(),
        );
        assert!(
            (measured - claimed).abs() < 0.03 * claimed.abs(),
            "{name}: {claimed}, not {measured}"
        );
    }
}

#[test]
fn the_trainer_gives_constrained_samples_the_samplers_probabilities() {
    let model = Models::default().unpacked_decoder(&fixture("qwen3-lora")).unwrap();
    let (mut parameters, base) = Parameters::new(&model.checkpoint, &exact()).unwrap();
    parameters.values.iter_mut().flatten().for_each(|value| *value *= 1.5);
    let blocks = Blocks::new(
        &Document::new("# Pets\n\nCats may stay. Dogs may not.\n\n# Rent\n\nIt is due monthly.")
            .unwrap(),
    );
    for device in [Device::Cpu, gpu()] {
        let mut sampler =
            LanguageModel::load(&base, model.chat.as_ref().unwrap(), &device).unwrap();
        sampler.reload(&parameters.applied(&base, &exact()), &device).unwrap();
        let (prompt, sampling) =
            (Vec::from_iter(0..140), Sampling { temperature: 1.3, ..Sampling::greedy(120) });
        let outputs = pollster::block_on(sampler.generate(
            &prompt,
            &mut [(); 4].map(|()| Constraint::new(&blocks)),
            &sampling,
            |_| {},
        ))
        .unwrap();
        assert!(outputs.iter().all(|output| output.choices.len() < output.tokens.len()));
        let groups = [Group {
            prompt,
            texts: outputs.into_iter().map(|output| (output.tokens, output.choices)).collect(),
            temperature: 1.3,
        }];
        let learner = Learner::new(&base, &parameters, &exact(), &[device], 512).unwrap();
        let ours = learner.outputs(&parameters, Inputs::Groups(&groups)).unwrap().remove(0);
        assert!(ours.len() > 100 && ours.len() == groups[0].choices().count());
        groups[0].choices().zip(ours).for_each(|(choice, ours)| {
            assert!((choice.log_probability - ours).abs() < 1e-3, "{choice:?}: {ours}")
        });
    }
}
