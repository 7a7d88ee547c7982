//! The report as a page that stands alone.

use h2s_core::metrics::Estimate;
use html_escape::encode_text;

use super::Report;
use super::report::{Run, Summary};
use crate::present;

pub(super) fn page(report: &Report) -> String {
    let plots = [
        intervals(report, "Answer score", |summary| summary.score),
        intervals(report, "Evidence recall", |summary| summary.evidence_recall),
        intervals(report, "Evidence and summary quality (ESQ)", |summary| summary.esq),
        intervals(report, "Share of the document's attention that goes to evidence", |summary| {
            summary.attention_on_evidence
        }),
        attention(report),
    ];
    let introduction = format!("On {}. Lines are 95% bootstrap intervals.", report.device);
    present::page(
        &report.model,
        &introduction,
        &(present::html_table(&report.table()) + &plots.concat()),
    )
}

/// A bar for each run's macro average.
fn intervals(report: &Report, title: &str, value: fn(&Summary) -> Option<Estimate>) -> String {
    let row = |run: &Run| {
        Some((format!("{}, {} tokens", run.variant, run.max_tokens), value(&run.r#macro)?))
    };
    present::bars(title, &Vec::from_iter(report.runs.iter().filter_map(row)), [0.0, 1.0])
}

/// One case's blocks in document order, as in the paper's section 4.5.
fn attention(report: &Report) -> String {
    const HEIGHT: f64 = 140.0;
    let Some(blocks) = &report.attention_example else { return String::new() };
    let tallest = blocks.iter().map(|block| block.share).fold(f32::MIN_POSITIVE, f32::max);
    let step = present::WIDTH / blocks.len() as f64;
    let mut shapes = String::new();
    for (index, block) in blocks.iter().enumerate() {
        let (height, class) = (
            f64::from(block.share / tallest) * HEIGHT,
            if block.is_evidence { "evidence" } else { "" },
        );
        shapes += &format!(
            "<rect class='{class}' x='{:.2}' y='{:.1}' width='{:.2}' height='{height:.1}'><title>{}: {:.3}</title></rect>",
            index as f64 * step,
            HEIGHT - height,
            step * 0.9,
            encode_text(&block.block),
            block.share,
        );
    }
    present::figure(
        &format!("Attention to each block of the first case, up to {tallest:.2}; evidence is gold"),
        HEIGHT as usize,
        &shapes,
    )
}
