//! A run's `report.html`.

use std::collections::BTreeSet;

use super::{Best, Entry, Part, SCORE};
use crate::present;

pub(super) fn page(model: &str, best: Option<Best>, entries: &[Entry]) -> String {
    let names = BTreeSet::from_iter(
        entries.iter().flat_map(|entry| entry.measures.keys()).map(|name| (name != SCORE, name)),
    );
    let curve = |(_, name): (_, &String)| {
        let points = |part| {
            let of_part = entries.iter().filter(|entry| entry.split == part);
            Vec::from_iter(
                of_part.filter_map(|entry| Some([entry.step as f64, *entry.measures.get(name)?])),
            )
        };
        present::curve(&name.replace('_', " "), &points(Part::Train), &points(Part::Validation))
    };
    let kept = best.map_or(String::new(), |Best { step, score }| {
        format!(" The folder holds the model of step {step}, which scored {score:.4}.")
    });
    present::page(
        &format!("Training on {model}"),
        &format!("By step: the line is training, and the dots are validation.{kept}"),
        &String::from_iter(names.into_iter().map(curve)),
    )
}
