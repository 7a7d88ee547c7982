//! `ask`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use h2s_core::document::Document;
use h2s_core::generate::Event;
use h2s_core::highlight::Question;
use h2s_core::render::AnswerStream;

use super::shared::{AskerArgs, announce, open_document};
use crate::asking::{Asker, Method, Prepared};
use crate::concluding::Output;
use crate::progress;
use crate::solver::Solver;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A PDF, DOCX, EPUB, HTML, Markdown or text file, or - for standard input
    file: PathBuf,
    /// What to answer; repeat it to ask more without reading the document again
    #[arg(short, long, required = true, allow_hyphen_values = true)]
    question: Vec<String>,
    /// Text is printed as it is written; JSON is one line an answer
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Who chooses a local model's evidence [default: the highlighter for a small, untuned model]
    #[arg(long, value_enum, value_name = "WHO")]
    evidence: Option<Chooser>,
    /// Let a local model write freely; its quotes are still checked
    #[arg(long, conflicts_with = "evidence")]
    unconstrained: bool,
    /// The most tokens that the model writes
    #[arg(long, value_name = "TOKENS", default_value = "1024")]
    max_tokens: NonZeroUsize,
    /// How many answers to draw for each question
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    samples: u8,
    #[command(flatten)]
    solver: AskerArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Chooser {
    Model,
    Highlighter,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let questions = args
        .question
        .iter()
        .map(|question| Question::new(question))
        .collect::<Result<Vec<_>, _>>()?;
    let method = Method {
        is_plain: false,
        is_constrained: !args.unconstrained,
        has_opening: args.evidence.map(|chooser| chooser == Chooser::Highlighter),
        may_choose_blocks: true,
        sampling: args.solver.sampling(args.max_tokens)?,
    };
    ensure!(
        method.has_opening != Some(true) || !Solver::is_url(&args.solver.model()),
        "only a local model can be given its evidence"
    );
    let mut index = open_document(&args.file)?;
    let asker = args.solver.asker(None)?;
    let prepare = |question| {
        asker.prepare(&mut index, question, &method)?.context("the document is too long")
    };
    let prepared = questions.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let estimate = || {
        let samples = usize::from(args.samples);
        let tokens = prepared.iter().map(|one| {
            Ok(asker.solver.count_prompt(&one.messages)?.saturating_add(args.max_tokens.get()))
        });
        Ok((prepared.len() * samples, tokens.sum::<Result<usize>>()?.saturating_mul(samples)))
    };
    if !announce(&asker.solver, args.solver.dry_run, estimate)? {
        return Ok(());
    }
    questions.iter().zip(&prepared).try_for_each(|(question, prepared)| {
        answer(args, &asker, &method, index.document(), question, prepared)
    })
}

fn answer(
    args: &Args,
    asker: &Asker,
    method: &Method,
    document: &Document,
    question: &Question,
    prepared: &Prepared,
) -> Result<()> {
    let mut out = std::io::stdout();
    if args.format == Format::Text && args.question.len() > 1 {
        writeln!(out, "Question: {}", question.text())?;
    }
    // Only the first sample is shown as it is written.
    let mut streams: Vec<_> =
        (0..args.samples).map(|_| AnswerStream::new(document, &prepared.blocks)).collect();
    let (mut bar, mut shown) =
        (Some(progress::bar(100, "{percent}%").with_message("Reading")), Ok(()));
    let mut report = |event: Event| match event {
        Event::Read(done) => bar.iter().for_each(|bar| bar.set_position((done * 100.0) as u64)),
        Event::Wrote(0, text) if args.format == Format::Text && shown.is_ok() => {
            bar = None;
            shown = out.write_all(streams[0].update(text).as_bytes()).and_then(|()| out.flush());
        }
        Event::Wrote(..) => {}
    };
    let completions = asker.run(prepared, method, args.samples.into(), &mut report)?;
    drop(bar);
    shown?;
    for (completion, stream) in completions.iter().zip(&mut streams) {
        let concluded = asker.conclude(document, question, prepared, completion)?;
        let report = concluded.report();
        if args.format == Format::Text {
            let Output { notices, evidence_by, device, .. } = report;
            let notices: String =
                notices.iter().map(|notice| notice.replace(char::is_control, " ") + "\n").collect();
            let rest = stream.update(&completion.text);
            writeln!(
                out,
                "{rest}\n\n{notices}Evidence chosen by the {evidence_by}; answered on {device}.\n"
            )?;
        } else {
            writeln!(out, "{}", serde_json::to_string(&report)?)?;
        }
    }
    Ok(())
}
