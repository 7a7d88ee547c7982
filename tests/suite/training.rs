//! `train actor` on a planted task: one paragraph in eight has the word `c`, and is the evidence.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use h2s_tests::program::{Ran, Workplace, run};
use h2s_tests::{mock, tiny};
use serde_json::{Value, json};

/// With some seeds a new head favours the right word by luck.
const QUICK: &str = "seed = 2\nrate = 0.01\nhead_rate = 0.03\nheld_out = 24\nvalidate_every = 5\n";

struct Bench(Workplace);

impl std::ops::Deref for Bench {
    type Target = Workplace;

    fn deref(&self) -> &Workplace {
        &self.0
    }
}

fn record(id: usize, rng: &mut fastrand::Rng) -> Value {
    let place = rng.usize(..8);
    let mut word = |nth: usize| {
        if nth / 3 == place && nth % 3 == 1 { "c" } else { ["a", "b"][rng.usize(..2)] }
    };
    let paragraphs =
        Vec::from_iter((0..8).map(|nth| [0, 1, 2].map(|at| word(3 * nth + at)).join(" ")));
    json!({"id": id, "question": "a", "document": paragraphs.join("\n\n"), "answers": ["yes"], "evidence": [[7 * place, 7 * place + 5]]})
}

/// Says yes if the word is quoted or marked, and not if the prompt marks nothing.
fn reply(prompt: &str) -> String {
    let marked = prompt.split(['<', '>']).collect::<Vec<_>>();
    let is_shown = marked
        .windows(2)
        .any(|pair| ["quote", "start_important"].contains(&pair[0]) && pair[1].contains('c'));
    if is_shown { "yes" } else { "no" }.into()
}

impl Bench {
    fn new(config: &str) -> Self {
        let (bench, mut rng) = (Self(Workplace::default()), fastrand::Rng::with_seed(0));
        tiny::write(&tiny::modern_backbone(), &bench.path("backbone"));
        bench.write(
            "data.jsonl",
            &String::from_iter((0..200).map(|id| format!("{}\n", record(id, &mut rng)))),
        );
        bench.write("config.toml", config);
        bench
    }

    fn command(&self, args: &str) -> Command {
        let model = if args.contains("--model") { "" } else { "--model backbone" };
        self.h2s(&format!("train actor --data data.jsonl --config config.toml --no-cache --retries 0 {model} {args}"))
    }

    fn train(&self, args: &str) -> Ran {
        run(&mut self.command(args), "")
    }

    #[track_caller]
    fn assert_marks_the_word(&self, actor: &str) {
        let document = "a a b\n\nb b a\n\na b a\n\nb b b\n\nb c a\n\na a a\n\nb a b\n\na b b";
        let found = run(
            &mut self.h2s(&format!("highlight - -q a --budget 0.15 --format json --actor {actor}")),
            document,
        )
        .json();
        assert_eq!(
            Vec::from_iter(found[0]["spans"].as_array().unwrap().iter().map(|span| &span["text"])),
            ["b c a"]
        );
    }

    #[track_caller]
    fn assert_same_runs(&self, [first, second]: [&str; 2]) {
        for file in
            ["checkpoints/latest.safetensors", "adapter_model.safetensors", "head.safetensors"]
        {
            assert!(
                self.read(&format!("{first}/{file}")) == self.read(&format!("{second}/{file}")),
                "{file} differs"
            );
        }
        assert_eq!(self.curve(first, "train", "score"), self.curve(second, "train", "score"));
    }
}

#[test]
fn a_solvers_reward_teaches_the_planted_word_and_its_opposite_does_not() {
    let bench = Bench::new(QUICK);
    let url = mock::solver(|prompt| Some(reply(prompt)));
    bench.train(&format!("--solver {url} --steps 30 --out right")).output();
    let found = bench.curve("right", "validation", "evidence_found");
    assert!(found[0] < 0.6 && found.iter().any(|&share| share > 0.9), "{found:?}");
    bench.assert_marks_the_word("right");
    assert!(String::from_utf8(bench.read("right/report.html")).unwrap().contains("evidence found"));

    // The opposite reward is the update with its sign flipped.
    let url = mock::solver(|prompt| Some(if reply(prompt) == "yes" { "no" } else { "yes" }.into()));
    bench.train(&format!("--solver {url} --steps 30 --out flipped")).output();
    let found = bench.curve("flipped", "validation", "evidence_found");
    assert!(found[2..].iter().all(|&share| share < 0.5), "{found:?}");
}

#[test]
fn the_papers_preset_teaches_it_too() {
    let bench = Bench::new(&format!("{}bridge = 0\n", QUICK.replace("every = 5", "every = 100")));
    let url = mock::solver(|prompt| Some(reply(prompt)));
    bench.train(&format!("--preset paper --solver {url} --steps 300 --out run")).output();
    let scores = bench.curve("run", "validation", "score");
    assert!(scores[0] < 0.7 && scores[scores.len() - 1] > 0.9, "{scores:?}");
}

#[test]
fn labels_teach_it_on_either_device_and_a_teacher_passes_it_on() {
    let bench = Bench::new(QUICK);
    bench.train("--labels --steps 40 --out lora").output();
    bench.assert_marks_the_word("lora");
    bench.train("--labels --steps 40 --device gpu --out gpu").output();
    bench.assert_marks_the_word("gpu");

    let unlabelled = String::from_utf8(bench.read("data.jsonl"))
        .unwrap()
        .replace("\"evidence\"", "\"e\"")
        .replace("\"answers\"", "\"a\"");
    bench.write("data.jsonl", &unlabelled);
    bench.write("config.toml", &format!("{QUICK}weights = 'all'"));
    bench.train("--teacher lora --steps 60 --out whole").output();
    bench.assert_marks_the_word("whole");
}

#[test]
fn a_run_never_ends_worse_than_it_began() {
    let bench = Bench::new(QUICK);
    bench.train("--labels --steps 40 --out good").output();
    bench.write("config.toml", "rate = 1.0\nhead_rate = 1.0");
    assert!(
        bench
            .train("--labels --model good --steps 4 --out spoilt")
            .output()
            .contains("as it began")
    );
    assert!(
        bench.read("good/adapter_model.safetensors")
            == bench.read("spoilt/adapter_model.safetensors")
    );
}

#[test]
fn a_kill_an_interrupt_and_an_outage_change_nothing() {
    let bench = Bench::new(&format!("{QUICK}dropout = 0.1"));
    let (calls, [down_from, down_to]) =
        (Arc::new(AtomicUsize::new(0)), [(); 2].map(|()| Arc::new(AtomicUsize::new(0))));
    let counts = [&calls, &down_from, &down_to].map(Arc::clone);
    let url = mock::solver(move |prompt| {
        let down = counts[1].load(Ordering::SeqCst)..counts[2].load(Ordering::SeqCst);
        (!down.contains(&counts[0].fetch_add(1, Ordering::SeqCst))).then(|| reply(prompt))
    });
    let args = |out: &str| format!("--solver {url} --steps 12 --out {out}");
    bench.train(&args("alone")).output();
    let total = calls.swap(0, Ordering::SeqCst);

    // The server fails from some call on, so the signal comes at a known point.
    for (signal, code) in [("-KILL", None), ("-INT", Some(130))] {
        calls.store(0, Ordering::SeqCst);
        down_from.store(total / 3, Ordering::SeqCst);
        down_to.store(usize::MAX, Ordering::SeqCst);
        let mut child = bench
            .command(&args("broken"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while calls.load(Ordering::SeqCst) <= total / 3 && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap();
        assert_eq!(child.wait().unwrap().code(), code);
    }
    calls.store(0, Ordering::SeqCst);
    down_from.store(10, Ordering::SeqCst);
    down_to.store(11, Ordering::SeqCst);
    let resumed = bench.train(&args("broken"));
    assert!(
        resumed.err.contains("Paused") && !resumed.err.contains("Steps to take: 12"),
        "{}",
        resumed.err
    );
    resumed.output();
    bench.assert_same_runs(["alone", "broken"]);
}

#[test]
fn only_the_same_run_resumes_and_nothing_else_is_overwritten() {
    let bench = Bench::new("");
    bench.train("--labels --steps 1 --out run").output();
    bench.train("--labels --steps 1 --seed 1 --out run").assert_refused("name a new folder");
    bench.train("--labels --steps 2 --out run").assert_refused("`steps` was 1, not 2");
    bench.train("--labels --steps 1 --out backbone").assert_refused("it holds other files");
    tiny::write(&tiny::backbone(), &bench.path("other"));
    bench.train("--labels --steps 1 --model other --out run").assert_refused("`model`");
    bench.write("run/checkpoints/latest.safetensors", "cut short");
    bench.train("--labels --steps 1 --out run").assert_refused("latest.safetensors is damaged");
    let data = String::from_utf8(bench.read("data.jsonl")).unwrap();
    bench.write("data.jsonl", &data.replace("\"question\":\"a\"", "\"question\":\"b\""));
    bench.train("--labels --steps 1 --out run").assert_refused("`data`");
}

#[test]
fn bad_records_settings_and_solvers_are_named() {
    let bench = Bench::new("");
    for (config, cause) in [
        ("rat = 1", "no setting `rat`"),
        ("rank = 'x'", "`rank`"),
        ("dropout = 2", "`dropout` must be"),
        ("= 1", "config.toml"),
    ] {
        bench.write("config.toml", config);
        bench.train("--labels --out run").assert_refused(cause);
    }
    bench.write("config.toml", "reward = 'likelihood'");
    let down = mock::solver(|_| None);
    bench.train(&format!("--solver {down} --out run")).assert_refused("gives no likelihood");
    bench.write("config.toml", "");
    assert!(
        bench
            .train(&format!("--solver {down} --dry-run --out run"))
            .output()
            .starts_with("Calls to")
    );
    assert!(!bench.path("run").exists());
    bench.train(&format!("--solver {down} --out down")).assert_refused("503");
    let deaf = mock::solver(|_| Some("no".into()));
    bench.train(&format!("--solver {deaf} --out deaf")).assert_refused("nothing can be learned");

    let data = String::from_utf8(bench.read("data.jsonl")).unwrap();
    bench.write("data.jsonl", &(data + r#"{"question": "a", "document": "b"}"#));
    bench.train("--labels --out run").assert_refused("line 201: missing field `evidence`");
    bench
        .train(&format!("--solver {deaf} --out run"))
        .assert_refused("line 201: missing field `answers`");
}
