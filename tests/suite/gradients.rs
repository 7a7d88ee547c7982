//! The training engine against finite differences, against inference, and across devices.

use fastrand::Rng;
use h2s_core::engine::device::Device;
use h2s_core::model::{Checkpoint, Model, Sequence};
use h2s_native::models::{Models, Precision, Unpacked};
use h2s_native::train::engine::{Inputs, Learner, LossScale, Slope};
use h2s_native::train::{Arithmetic, Gradients, Parameters, Recompute, Trained, Tuning};
use h2s_tests::tiny;

use crate::common::{fixture, gpu};

/// One of each architecture, with a head.
fn actors() -> Vec<Checkpoint> {
    let encoders = [tiny::backbone(), tiny::modern_backbone()]
        .map(|files| (Checkpoint::backbone(files).unwrap(), 8));
    let decoders = ["llama", "qwen3"]
        .map(|name| (Models::default().unpacked(&fixture(name)).unwrap().checkpoint, 32));
    let with_head = |(backbone, width): (Checkpoint, _)| {
        backbone.with_head(&tiny::head(width, Some(1.5))).unwrap()
    };
    encoders.into_iter().chain(decoders).map(with_head).collect()
}

fn unpacked(base: &Checkpoint) -> Unpacked {
    Unpacked { checkpoint: base.clone(), backbone: "base".into(), chat: None }
}

struct Case {
    tuning: Tuning,
    base: Checkpoint,
    parameters: Parameters,
    inputs: Vec<Sequence>,
}

/// Each actor with LoRA and with all weights, moved off its start so that no factor is zero.
fn cases(lengths: &[usize]) -> Vec<Case> {
    let mut rng = Rng::with_seed(0);
    let mut case = |actor: &Checkpoint, weights| {
        let tuning = Tuning {
            weights,
            rank: 3,
            alpha: 6.0,
            arithmetic: Arithmetic::F32,
            ..Default::default()
        };
        let (mut parameters, base) = Parameters::new(actor, &tuning).unwrap();
        parameters.values.iter_mut().flatten().for_each(|value| *value += 0.1 * (rng.f32() - 0.5));
        let input = |&length: &usize| Sequence {
            ids: (0..length).map(|_| rng.u32(..6)).collect(),
            second_segment: 2,
        };
        Case { tuning, base, parameters, inputs: lengths.iter().map(input).collect() }
    };
    actors()
        .iter()
        .flat_map(|actor| [Trained::Lora, Trained::All].map(|weights| case(actor, weights)))
        .collect()
}

fn objective(nth: usize, _: usize, logits: &[f32]) -> Slope {
    let gradient = Vec::from_iter((0..logits.len()).map(|at| ((at + 7 * nth) as f32).sin()));
    Slope { loss: dot(logits, &gradient), gradient }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Case {
    fn gradients(&self, tuning: &Tuning, device: &Device) -> Gradients {
        let learner =
            Learner::new(&self.base, &self.parameters, tuning, std::slice::from_ref(device), 512)
                .unwrap();
        learner
            .gradients(
                &self.parameters,
                Inputs::Windows(&self.inputs),
                &objective,
                5,
                &mut LossScale::default(),
            )
            .unwrap()
            .1
    }

    #[track_caller]
    fn assert_near(&self, ours: &Gradients, expected: &Gradients, tolerance: f32) {
        let overall = dot(&expected.concat(), &expected.concat()).sqrt();
        for (name, slot) in self.parameters.slots.iter() {
            let (ours, expected) = (&ours[slot.index], &expected[slot.index]);
            assert_eq!(ours.len(), expected.len(), "{name}");
            let off = ours.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
            assert!(
                off <= tolerance * (dot(expected, expected).sqrt() + overall / 100.0),
                "{name} is off by {off} of {overall}"
            );
        }
    }
}

#[test]
fn every_gradient_matches_finite_differences() {
    let mut rng = Rng::with_seed(1);
    for case in cases(&[13, 5]) {
        let tuning = Tuning { dropout: 0.2, ..case.tuning.clone() };
        let learner =
            Learner::new(&case.base, &case.parameters, &tuning, &[Device::Cpu], 512).unwrap();
        let run = |parameters: &Parameters| {
            learner
                .gradients(
                    parameters,
                    Inputs::Windows(&case.inputs),
                    &objective,
                    5,
                    &mut LossScale::default(),
                )
                .unwrap()
        };
        let (_, gradients) = run(&case.parameters);
        for (name, slot) in case.parameters.slots.iter() {
            let gradient = &gradients[slot.index];
            assert_eq!(gradient.len(), slot.shape[0] * slot.shape[1], "{name}");
            // Partly along the gradient, to test its size, and partly not, to test what it lacks.
            let (norm, spread) = (dot(gradient, gradient).sqrt(), (gradient.len() as f32).sqrt());
            let direction = Vec::from_iter(
                gradient
                    .iter()
                    .map(|value| value / (norm + 1e-3) + 3.0 * (rng.f32() - 0.5) / spread),
            );
            let step = (0.02 / norm).min(4e-3);
            let [up, down] = [step, -step].map(|step| {
                let mut moved = case.parameters.clone();
                moved.values[slot.index]
                    .iter_mut()
                    .zip(&direction)
                    .for_each(|(value, along)| *value += step * along);
                run(&moved).0
            });
            let (measured, claimed) = ((up - down) / (2.0 * step), dot(gradient, &direction));
            assert!(
                (measured - claimed).abs() < 0.01 * norm + 3e-3,
                "{name}: {claimed}, not {measured}"
            );
        }
    }
}

#[test]
fn recomputing_layers_changes_no_gradient() {
    for (mut case, layers) in cases(&[150, 400]).into_iter().zip([0, 0, 2, 2].into_iter().cycle()) {
        case.tuning = Tuning { dropout: 0.2, layers, ..case.tuning };
        if layers > 0 {
            (case.parameters, case.base) = Parameters::new(&case.base, &case.tuning).unwrap();
        }
        let [kept, recomputed] = [Recompute::Never, Recompute::Always].map(|recompute| {
            case.gradients(&Tuning { recompute, ..case.tuning.clone() }, &Device::Cpu)
        });
        case.assert_near(&recomputed, &kept, 1e-4);
    }
}

#[test]
fn the_gpu_gives_the_cpus_gradients() {
    let gpu = gpu();
    for (case, recompute) in cases(&[141, 3, 70])
        .iter()
        .zip([Recompute::Never, Recompute::Always, Recompute::Always].into_iter().cycle())
    {
        let expected = case.gradients(&case.tuning, &Device::Cpu);
        case.assert_near(
            &case.gradients(&Tuning { recompute, ..case.tuning.clone() }, &gpu),
            &expected,
            1e-3,
        );
        case.assert_near(
            &case.gradients(&Tuning { arithmetic: Arithmetic::Mixed, ..case.tuning.clone() }, &gpu),
            &expected,
            5e-2,
        );
    }
}

#[test]
fn an_exported_actor_gives_the_logits_that_it_gave_in_training() {
    for Case { tuning, base, parameters, inputs } in cases(&[40, 9]) {
        let folder = tempfile::tempdir().unwrap();
        let write = |folder: &std::path::Path, files: Vec<(&str, Vec<u8>)>| {
            std::fs::create_dir_all(folder).unwrap();
            files
                .into_iter()
                .for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes).unwrap());
        };
        let whole = Tuning { weights: Trained::All, ..tuning.clone() };
        let mut backbone =
            Parameters::new(&base, &whole).unwrap().0.export(&unpacked(&base), &whole).unwrap();
        backbone.retain(|(name, _)| *name != "head.safetensors");
        write(&folder.path().join("base"), backbone);
        write(folder.path(), parameters.export(&unpacked(&base), &tuning).unwrap());

        let loaded = Models { precision: Precision::F32, ..Default::default() }
            .actor(folder.path())
            .unwrap();
        let inferred =
            pollster::block_on(Model::load(&loaded, &Device::Cpu).unwrap().runner().run(&inputs))
                .unwrap()
                .concat();
        let trained = Learner::new(&base, &parameters, &tuning, &[Device::Cpu], 512)
            .unwrap()
            .outputs(&parameters, Inputs::Windows(&inputs))
            .unwrap()
            .concat();
        assert_eq!(trained.len(), 49);
        assert!(
            trained.iter().zip(&inferred).all(|(a, b)| (a - b).abs() < 1e-4),
            "{trained:?} {inferred:?}"
        );
    }
}

#[test]
fn values_that_are_not_finite_are_never_exported() {
    let Case { tuning, base, mut parameters, .. } = cases(&[]).remove(0);
    for (value, save_f16) in [(f32::NAN, false), (f32::INFINITY, false), (1e5, true)] {
        parameters.values[0][0] = value;
        let error = parameters
            .export(&unpacked(&base), &Tuning { save_f16, ..tuning.clone() })
            .unwrap_err();
        assert!(error.to_string().contains("no longer finite"), "{error}");
    }
}
