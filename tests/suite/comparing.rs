//! `compare`, and the data commands that serve training.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use h2s_tests::mock;
use h2s_tests::program::{h2s, run};
use serde_json::{Value, json};

use crate::common::PETS;

#[test]
fn the_one_form_that_helps_is_recommended_and_no_call_is_made_twice() {
    let (folder, calls) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let record = |id: usize| {
        let document = format!(
            "The rent is {id} pounds a week. The flat has a balcony. {PETS} Bins go out on Mondays."
        );
        json!({"id": id, "question": "Are dogs allowed?", "document": document, "answers": ["yes"]})
            .to_string()
            + "\n"
    };
    let counted = calls.clone();
    let url = mock::solver(move |prompt| {
        counted.fetch_add(1, Ordering::SeqCst);
        let has = |text: &str| prompt.contains(text);
        Some(match () {
            () if has("Copy out") => "- bins go out on Mondays".into(),
            () if has("<document>") && has(&format!("<quote>{PETS}")) => "yes".into(),
            () => {
                prompt.split("<start_important>").nth(1).map_or("no", |marked| &marked[..4]).into()
            }
        })
    });
    let out = folder.path().join("run");
    let compare = |more: &[&str]| {
        let args = [
            "compare",
            "--data",
            "-",
            "--actor",
            "fast",
            "--no-cache",
            "--solver",
            &url,
            "--baseline",
            "<Think>",
            "--out",
        ];
        run(h2s(&args).arg(&out).args(more), String::from_iter((0..20).map(record)))
    };
    assert!(compare(&["--dry-run"]).output().contains(": 160, ") && !out.exists());
    let report = compare(&["--json"]).json().remove(0);
    let arms = report["arms"].as_array().unwrap();
    let gains = Vec::from_iter(
        arms.iter().map(|arm| (arm["way"].as_str().unwrap(), arm["gain"]["low"].as_f64().unwrap())),
    );
    assert_eq!(
        gains,
        [
            ("plain", 0.0),
            ("plain", 0.0),
            ("recap", 1.0),
            ("emphasis", 0.0),
            ("prune", 0.0),
            ("random", 0.0),
            ("self-marked", 0.0)
        ]
    );
    assert!(report["recommendation"].as_str().unwrap().contains("--mode recap --budget 0.15"));
    assert!(arms[6]["prompt_tokens"].as_u64() > arms[2]["prompt_tokens"].as_u64());
    assert!(std::fs::read_to_string(out.join("report.html")).unwrap().contains("&lt;Think&gt;"));

    let results = std::fs::read(out.join("results.jsonl")).unwrap();
    let results = Vec::from_iter(
        serde_json::Deserializer::from_slice(&results).into_iter::<Value>().map(Result::unwrap),
    );
    let marked = |way: &str, start: &str| {
        results.iter().filter(|line| line["way"] == way && line["answer"] == start).count()
    };
    assert_eq!((marked("emphasis", "Cats"), marked("self-marked", "Bins")), (20, 20));
    assert!(marked("random", "Cats") < 15);

    let before = calls.load(Ordering::SeqCst);
    assert!(
        compare(&["--modes", "prune,emphasis", "--markers", "default,bold"])
            .output()
            .contains("Keep the plain prompt")
    );
    assert_eq!(calls.load(Ordering::SeqCst), before + 20);
    compare(&["--reward", "f1"]).assert_refused("`reward`");
    compare(&["--budgets", "2"]).assert_refused("budget");
}

#[test]
fn questions_get_their_documents_back() {
    let attach = |id: &str| {
        let question = json!({"question": "Pets?", "document_id": id, "evidence": [[0, 5]]});
        run(
            &mut h2s(&["data", "attach", "-", "--documents", "static/samples"]),
            question.to_string(),
        )
    };
    assert_eq!(attach("lease").json()[0]["document"], crate::common::LEASE);
    attach("deed").assert_refused("line 1: no document has the id \"deed\"");
}

#[test]
fn histories_become_questions_with_candidates() {
    let history = |ids: &[&str]| {
        json!({"items": Vec::from_iter(ids.iter().map(|id| json!({"id": id, "title": format!("The\n{id}")})))}).to_string() + "\n"
    };
    let recommend = |input: String| run(&mut h2s(&["data", "recommend", "-"]), input);
    let records =
        recommend(history(&["a", "b"]) + &history(&["a", "b", "c"]) + &history(&["d"])).json();
    assert_eq!(
        (records.len(), &records[0]["answers"], &records[0]["candidates"]),
        (2, &json!(["b"]), &json!(["b: The b"]))
    );
    recommend(history(&["a", "b,c"])).assert_refused("line 1: the item id");
}
