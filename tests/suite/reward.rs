//! Worked cases of the H2S reward, and attempts to game it.

use h2s_core::ask::{Blocks, Reference, Reward};
use h2s_core::document::Document;
use h2s_core::metrics::Metric;

use crate::common::random_text;

/// Each sentence has 8 letters, and the first is the evidence.
const TEXT: &str = "Cats stay. Dogs bark. Fish swim. Owls hoot.";

fn reward(quotes: &[&str], rest: &str) -> Reward {
    let document = Document::new(TEXT).unwrap();
    let (blocks, evidence) = (Blocks::new(&document), vec![document.sentences()[0].span]);
    let line = |quote: &&str| match quote.split_once('@') {
        Some((quote, id)) => format!("[E1] block_id={id}: {quote}\n"),
        None => format!("[E1] block_id={}: {quote}\n", blocks.all()[0].id),
    };
    let reference = Reference {
        document: &document,
        blocks: &blocks,
        answers: &["yes".into()],
        metric: Metric::F1,
        evidence,
        summary: Some("Cats may stay [E1]."),
    };
    reference.reward(&format!(
        "<evidence>\n{}</evidence>\n{rest}",
        String::from_iter(quotes.iter().map(line))
    ))
}

#[test]
fn worked_cases() {
    const GOOD: &str = "<summary>Cats may stay [E7].</summary>\n<answer>Yes</answer>";
    let with = |grounding: f64, span: f64, summary: f64| {
        0.6 + 0.4 * 3.0 / (1.0 / grounding + 1.0 / span + 1.0 / summary)
    };
    let cases: [(&[&str], &str, f64); 12] = [
        (&["Cats stay."], GOOD, 1.0),
        (
            &["Cats stay."],
            "<summary>Cats stay.</summary><answer>no</answer>",
            with(1.0, 1.0, 0.8) - 0.6,
        ),
        (&[TEXT], GOOD, with(1.0, 0.4, 1.0)),
        (&["Cats stay.", "Cats stay.", "stay", "Cats"], GOOD, with(0.25, 1.0, 1.0)),
        (&["Cats stay.", "Cats fly."], GOOD, with(0.5, 1.0, 1.0)),
        (&["Cats stay.@00000000"], GOOD, 0.6),
        (&["Dogs bark."], GOOD, 0.6),
        (&[], GOOD, 0.6),
        (&["Cats stay."], "<summary> </summary><answer>yes</answer>", 0.3),
        (
            &["Cats stay."],
            "<summary>Cats may stay.</summary><answer>yes</answer><answer>no</answer>",
            0.5,
        ),
        (
            &["Cats stay."],
            "<summary>Cats may stay.</summary><answer>no</answer><answer>yes</answer>",
            0.2,
        ),
        (&["Cats stay."], "<answer>yes</answer>", 0.0),
    ];
    for (quotes, rest, expected) in cases {
        let reward = reward(quotes, rest);
        assert!(
            (reward.total - expected).abs() < 1e-9,
            "{quotes:?} {rest}: {reward:?}, not {expected}"
        );
    }
}

#[test]
fn every_target_is_complete_and_earns_the_whole_reward_for_its_evidence() {
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..300 {
        let Ok(document) =
            Document::new(random_text(&mut rng, 60) + "\n\nSee </summary> and [E1]. The end.")
        else {
            continue;
        };
        let has_words = |text: &str| text.contains(char::is_alphanumeric);
        let texts = Vec::from_iter(
            document.sentences().iter().map(|sentence| document.slice(sentence.span)),
        );
        let is_unique = |text: &str| texts.iter().filter(|other| other.contains(text)).count() == 1;
        let spans = document.sentences().iter().map(|sentence| sentence.span);
        let evidence = Vec::from_iter(spans.filter(|&span| {
            has_words(document.slice(span)) && is_unique(document.slice(span)) && rng.bool()
        }));
        let answers = Vec::from_iter((!evidence.is_empty()).then(|| "yes".into()));
        let reference = Reference {
            document: &document,
            blocks: &Blocks::new(&document),
            answers: &answers,
            metric: Metric::F1,
            evidence,
            summary: None,
        };
        let (target, reward) = (reference.trajectory(), reference.reward(&reference.trajectory()));
        assert_eq!(
            [reward.gate, reward.answer, reward.grounding, reward.span_f1],
            [1.0; 4],
            "{target}"
        );
    }
}
