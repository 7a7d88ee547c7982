//! `data build`, `train sft`, `train grpo` and `train h2s`, on a small random model.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use h2s_tests::mock;
use h2s_tests::program::{Ran, Workplace, run};
use serde_json::{Value, json};

use crate::common::fixture;

/// The second answer shares some words with a random model's, so that rewards differ.
fn record(id: usize) -> Value {
    let letters = "b c d e f g h i j k l m n o p q r s t u v w x y z 0 1 2 3 4 5 6 7 8 9";
    json!({"id": id, "question": "Pets?", "document": format!("Flat {id} is small. Cats may stay."), "answers": ["cats", letters], "metric": "rouge-l", "evidence": [[18, 32]]})
}

fn workplace(config: &str) -> Workplace {
    let place = Workplace::default();
    place.write("data.jsonl", &String::from_iter((10..26).map(|id| format!("{}\n", record(id)))));
    place.write("config.toml", config);
    place
}

fn train(place: &Workplace, args: &str) -> std::process::Command {
    let mut command = place.h2s(&format!("train {args} --data data.jsonl --config config.toml"));
    if !args.contains("--model") {
        command.args(["--model", &fixture("qwen2")]);
    }
    command
}

fn trained(place: &Workplace, args: &str) -> Ran {
    run(&mut train(place, args), "")
}

const SHORT: &str = "held_out = 2\nmax_tokens = 130\nbatch = 2\nrate = 0.01\n";

#[test]
fn both_stages_run_alike_on_both_devices_and_their_models_answer() {
    let place = workplace(&format!("{SHORT}arithmetic = 'f32'\nmerge = true"));
    for device in ["cpu", "gpu"] {
        trained(&place, &format!("sft --steps 2 --device {device} --out sft-{device}")).output();
    }
    place.write("config.toml", "max_tokens = 130\ngroup = 4\nkl = 0.1\nbatch = 1\nheld_out = 1");
    for device in ["cpu", "gpu"] {
        trained(
            &place,
            &format!("grpo --model sft-cpu --steps 1 --device {device} --out grpo-{device}"),
        )
        .output();
        assert!(place.curve(&format!("grpo-{device}"), "train", "sampler_gap")[0] < 1e-3);
    }
    for (stage, measure) in
        [("sft", "score"), ("sft", "gradient_norm"), ("grpo", "score"), ("grpo", "gradient_norm")]
    {
        let [cpu, gpu] = ["cpu", "gpu"]
            .map(|device| place.curve(&format!("{stage}-{device}"), "train", measure));
        assert!(
            !cpu.is_empty() && cpu.iter().zip(&gpu).all(|(a, b)| (a - b).abs() <= 2e-3 * a.abs()),
            "{stage} {measure}: {cpu:?} {gpu:?}"
        );
    }
    let scores = place.curve("sft-cpu", "validation", "score");
    assert!(scores[1] > scores[0] + 0.3, "{scores:?}");
    let ask = |model: &str| {
        run(
            &mut place.h2s(&format!(
                "ask - -q Pets? --precision f32 --max-tokens 90 --format json --model {model}"
            )),
            "Cats may stay.",
        )
        .json()
        .remove(0)
    };
    assert_eq!(ask("sft-cpu")["evidence_by"], "model");
    assert_eq!(ask("sft-cpu"), ask("sft-cpu/merged"));
}

#[test]
fn a_curriculum_that_is_killed_at_each_stage_ends_as_one_left_alone() {
    let stage = format!("{SHORT}validate_every = 1\n");
    let place = workplace(&format!(
        "lengths = [100, 1200, 1300]\ntest_rows = 2\n[sft]\n{stage}[grpo]\n{stage}group = 2"
    ));
    let alone = trained(&place, "h2s --steps 2 --json --out alone");
    assert!(
        alone.err.contains("Estimate for sft: 2 steps on cpu")
            && alone.err.contains("Left out the stage grpo-100"),
        "{}",
        alone.err
    );
    let report = alone.json().remove(0);
    let stages = Vec::from_iter(
        report["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["variant"] == "unaided")
            .map(|row| (row["stage"].as_str().unwrap(), row["gain"].is_object())),
    );
    assert_eq!(stages, [("base", false), ("sft", true), ("grpo-1200", true), ("grpo-1300", true)]);

    for sign in [
        "data/settings.json",
        "eval/base/results.jsonl",
        "sft/checkpoints/latest.safetensors",
        "grpo-1200/checkpoints/latest.safetensors",
        "eval/grpo-1200/settings.json",
    ] {
        let mut child = train(&place, "h2s --steps 2 --out broken")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while !place.path("broken").join(sign).exists() {
            assert!(child.try_wait().unwrap().is_none(), "it ended before {sign}");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        child.kill().and(child.wait()).unwrap();
    }
    let table = |out: &str| trained(&place, &format!("h2s --steps 2 --out {out}")).output();
    assert_eq!(table("broken"), table("alone"));
    assert!(
        place.curve("alone/grpo-1200", "train", "flat_groups").iter().any(|&share| share < 1.0)
    );
    for file in ["adapter_model.safetensors", "grpo-1300/checkpoints/latest.safetensors"] {
        assert!(
            place.read(&format!("alone/{file}")) == place.read(&format!("broken/{file}")),
            "{file} differs"
        );
    }
}

#[test]
fn what_is_too_long_is_counted_and_what_cannot_work_is_refused() {
    let place = workplace(&format!("{SHORT}length = 1200"));
    let long = json!({"question": "Pets?", "document": "Cats may stay. ".repeat(1500), "answers": [], "evidence": []});
    place.write("data.jsonl", &format!("{}\n{}\n{long}", record(10), record(11)));
    assert!(trained(&place, "sft --steps 0 --out run").err.contains("Left out 1 of 3 records"));
    place.write("config.toml", "max_tokens = 20");
    trained(&place, "sft --out other").assert_refused("all 3 records are longer");
    place.write("config.toml", "length = 30000\ngpu_gigabytes = 0.56\nrecompute = 'never'");
    trained(&place, "sft --device gpu --out other")
        .assert_refused("it would fit with `recompute = \"always\"`");
    place.write("config.toml", "[sft]\nrat = 1");
    trained(&place, "h2s --out other").assert_refused("no setting `sft.rat`");
    place.write("config.toml", "");
    place.write("test.jsonl", &record(11).to_string().replace(" is ", "\\nis "));
    trained(&place, "h2s --test test.jsonl --out other")
        .assert_refused("test record 1 is also trained on");
    assert!(!place.path("other").exists());
}

#[test]
fn a_teachers_work_is_checked_rebuilt_and_resumed() {
    let (place, calls) = (workplace(""), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    // Flat 10's quote is made up, flat 11's is first made up and then nearly right, and flat 12's summary is useless.
    let url = mock::serve(move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let [task, input] =
            [0, 3].map(|turn| body["messages"][turn]["content"].as_str().unwrap_or_default());
        counted.fetch_add(usize::from(!task.is_empty()), Ordering::SeqCst);
        let has = |text: &str| input.contains(text);
        mock::reply(match task.split(' ').next().unwrap() {
            "List" => "Needed:\n1. Which pets may stay?\n2. Which pets may stay?",
            "Find" if has("Flat 10") || (has("Flat 11") && body["seed"] == 0) => {
                "Quote: Dogs may stay.\nClaim: Dogs."
            }
            "Find" if has("Flat 11") => "Quote: cats may stay\nClaim: Cats are allowed.",
            "Find" if has("Flat 12") => "Quote: Flat 12 is small.\nClaim: It is small.",
            "Find" => {
                "Quote: Cats may stay.\nClaim: Cats are allowed.\nQuote: Cats may\nClaim: cats are allowed"
            }
            "Join" if has("- Cats are allowed. [E1]\n\nQuestion") => "Cats are allowed [E1].",
            "Answer" if has("Cats are") => "Cats",
            _ => "Who knows.",
        })
    });
    let build = || {
        run(&mut place.h2s(&format!("data build --data data.jsonl --rows 6 --attempts 2 --no-cache --json --solver {url} --out built")), "").json().remove(0)
    };
    let counts = build();
    let expected = json!({
        "cases": 6, "blocks": 6, "subqueries": 6, "claims": 5, "citations": 9, "exact": 7, "fuzzy": 1, "covered": 5,
        "answerable": 4, "rebuilds": 3, "accepted": 4, "extractive": 0, "sft": 3, "rl": 1,
    });
    assert_eq!(counts, expected);
    let built = place.lines("built/rl.jsonl").remove(0);
    assert_eq!(
        (&built["evidence"], &built["summary"], &built["summary_by"]),
        (&json!([[18, 32]]), &json!("Cats are allowed [E1]."), &json!("teacher"))
    );
    let before = calls.load(Ordering::SeqCst);
    assert_eq!((build(), calls.load(Ordering::SeqCst)), (counts, before));
}

#[test]
fn without_a_teacher_the_highlighter_labels_and_another_trainer_gets_our_targets_and_reward() {
    let place = Workplace::default();
    let record = json!({"question": "Are dogs allowed?", "document": crate::common::LEASE, "answers": ["yes"]});
    place.write("data.jsonl", &record.to_string());
    assert!(
        run(&mut place.h2s("data build --data data.jsonl --out built"), "")
            .output()
            .contains("Extractive summaries")
    );
    let row = run(&mut place.h2s("data export built/sft.jsonl"), "").json().remove(0);
    let mut record: Value = serde_json::from_str(row["record"].as_str().unwrap()).unwrap();
    assert!(
        record["summary_by"] == "extractive"
            && record["summary"].as_str().unwrap().contains(crate::common::PETS)
    );
    record["output"] = row["completion"][0]["content"].clone();
    assert_eq!(run(&mut place.h2s("data reward -"), record.to_string()).json()[0]["total"], 1.0);
}

#[test]
fn a_run_folder_of_format_1_still_opens() {
    let place = Workplace::default();
    std::fs::create_dir_all(place.path("run/checkpoints")).unwrap();
    let kept = [
        "settings.json",
        "metrics.jsonl",
        "checkpoints/best.safetensors",
        "checkpoints/latest.safetensors",
    ];
    for file in kept
        .map(|file| format!("run/{file}"))
        .into_iter()
        .chain(["data.jsonl".into(), "config.toml".into()])
    {
        std::fs::copy(fixture(&format!("run-v1/{file}")), place.path(&file)).unwrap();
    }
    let ran = trained(&place, "sft --out run");
    assert!(ran.err.contains("Steps to take: 0."), "{}", ran.err);
    assert!(
        ran.output().contains("holds the model of step 2")
            && place.path("run/adapter_model.safetensors").exists()
    );
}
