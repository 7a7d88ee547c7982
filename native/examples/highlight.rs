//! Prints the evidence in a file: `cargo run --release --example highlight -- FILE QUESTION`

use h2s_core::document::Document;
use h2s_core::engine::device::{Device, Preference};
use h2s_core::formats;
use h2s_core::highlight::{Index, Question, Selection};
use h2s_core::render::Place;
use h2s_native::models::Models;
use pollster::block_on;

fn main() -> anyhow::Result<()> {
    let [_, file, question] = &Vec::from_iter(std::env::args())[..] else {
        anyhow::bail!("usage: highlight FILE QUESTION")
    };
    let extract = formats::read(file, std::fs::read(file)?.into())?;
    let mut index = Index::new(Document::from_extract(extract)?);
    let highlighter =
        Models::default().highlighter(&block_on(Device::choose(Preference::Auto))?.device)?;
    let found = block_on(highlighter.highlight(
        &mut index,
        &Question::new(question)?,
        Selection::default(),
        |_| {},
    ))?;
    for evidence in found.spans {
        let document = index.document();
        println!(
            "{} ({})",
            document.slice(evidence.span),
            Place::of(document, evidence.span).label()
        );
    }
    Ok(())
}
