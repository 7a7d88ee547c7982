//! `highlight`

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use h2s_core::document::Document;
use h2s_core::formats;
use h2s_core::formats::pdf::{Pdf, Words};
use h2s_core::highlight::{
    Budget, Grain, Highlighter, Highlights, Index, Progress, Question, Selection,
};
use h2s_core::render::{self, Marker, Mode, Report, Style};
use pollster::block_on;
use serde::Serialize;
use serde_json::value::RawValue;

use super::batch::{self, Group};
use super::shared::{ActorArgs, ModelArgs, open_document};
use super::{grid, named};
use crate::{files, progress};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A PDF, DOCX, EPUB, HTML, Markdown or text file, a folder of them, or - for standard input
    #[arg(required_unless_present = "batch", requires = "asked")]
    file: Option<PathBuf>,
    /// What to look for
    #[arg(short, long, allow_hyphen_values = true, group = "asked")]
    question: Option<String>,
    /// A text file with a question on each line; prints a row for every file and question
    #[arg(long, value_name = "FILE", group = "asked")]
    questions: Option<PathBuf>,
    /// JSON Lines of id, question and document; prints one line of JSON for each
    #[arg(long, value_name = "FILE", conflicts_with_all = ["file", "asked"])]
    batch: Option<PathBuf>,

    /// Mark every match, with no budget
    #[arg(long, conflicts_with = "budget")]
    all: bool,
    /// The largest share of the tokens to mark [default: 0.15]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true)]
    budget: Option<f32>,

    /// [default: text, or prompt with --mode, --marker or --instruction, or jsonl with --batch, or csv with a folder or --questions]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// How a prompt presents the evidence [default: emphasis]
    #[arg(long, value_parser = named::<Mode>())]
    mode: Option<Mode>,
    /// What surrounds the evidence in a prompt [default: default]
    #[arg(long, value_parser = named::<Marker>())]
    marker: Option<Marker>,
    /// A prompt's last line [default: the mode's own]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instruction: Option<String>,

    #[command(flatten)]
    actor: ActorArgs,
    #[command(flatten)]
    models: ModelArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Jsonl,
    Html,
    Prompt,
    Markdown,
    Pdf,
    Csv,
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(flatten)]
    report: Report<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let is_grid = |file: &Path| file.is_dir() || args.format == Some(Format::Csv);
    match (&args.batch, &args.file, &args.question, &args.questions) {
        (Some(batch), ..) => run_batch(args, batch),
        (None, Some(root), None, Some(list)) => run_grid(args, root, &grid::questions(list)?),
        (None, Some(root), Some(question), _) if is_grid(root) => {
            run_grid(args, root, &[Question::new(question)?])
        }
        (None, Some(file), Some(question), _) => run_one(args, file, &Question::new(question)?),
        _ => bail!("give a file and a question, or --batch"),
    }
}

fn run_grid(args: &Args, root: &Path, questions: &[Question]) -> Result<()> {
    let (selection, format) = (args.selection()?, args.format.unwrap_or(Format::Csv));
    ensure!(
        matches!(format, Format::Csv | Format::Html | Format::Json | Format::Jsonl)
            && args.style().is_none(),
        "a folder or a list of questions gives csv, html or jsonl, and no prompt"
    );
    grid::run(&grid::documents(root)?, questions, &args.highlighter()?, selection, format)
}

/// For `--format pdf`, which needs the words' places as well as the text.
fn open_pdf(file: &Path) -> Result<(Index, (Pdf, Words))> {
    let bytes = files::read_input(file)?;
    ensure!(
        formats::Format::of(&files::name(file), &bytes) == formats::Format::Pdf,
        "--format pdf needs a PDF"
    );
    let pdf = Pdf::open(bytes.into())?;
    let (extract, words) = pdf.read()?;
    Ok((Index::new(Document::from_extract(extract)?), (pdf, words)))
}

fn run_one(args: &Args, file: &Path, question: &Question) -> Result<()> {
    const STEPS: u64 = 1000;
    let selection = args.selection()?;
    let format =
        args.format.unwrap_or(if args.style().is_some() { Format::Prompt } else { Format::Text });
    let (mut index, pdf) = match format {
        Format::Pdf => open_pdf(file)
            .map(|(index, pdf)| (index, Some(pdf)))
            .with_context(|| files::name(file))?,
        _ => (open_document(file)?, None),
    };
    let highlighter = args.highlighter()?;
    let bar = progress::bar(STEPS, "{percent}%");
    let report = move |Progress { stage, done, .. }: Progress| {
        bar.set_message(stage.to_string());
        bar.set_position((done * STEPS as f32) as u64);
    };
    let highlights = block_on(highlighter.highlight(&mut index, question, selection, report))?;

    let document = index.document();
    let output = match format {
        Format::Text | Format::Csv => render::text(document, &highlights),
        Format::Markdown => render::markdown(&files::name(file), document, question, &highlights),
        Format::Json | Format::Jsonl => args.json_line(None, document, question, &highlights)?,
        Format::Html => render::html(document, question, &highlights),
        Format::Prompt | Format::Pdf => {
            highlights.notices().iter().for_each(progress::note);
            let found = if highlights.spans.is_empty() {
                "No evidence found, so nothing is marked"
            } else {
                "Highlighted"
            };
            progress::note(format_args!("{found}, on {}.", highlights.device));
            if let Some((pdf, words)) = pdf {
                return Ok(std::io::stdout().write_all(&pdf.annotated(
                    &words,
                    &highlights.spans,
                    question.text(),
                )?)?);
            }
            args.style().unwrap_or_default().prompt(document, question, &highlights.spans)
        }
    };
    Ok(std::io::stdout().write_all(output.as_bytes())?)
}

fn run_batch(args: &Args, file: &Path) -> Result<()> {
    let selection = args.selection()?;
    if !matches!(args.format, None | Some(Format::Json | Format::Jsonl)) {
        bail!("--batch prints JSON Lines; add --mode to get a prompt in each line");
    }
    let groups = files::read_input(file)
        .and_then(|bytes| batch::parse(&bytes))
        .with_context(|| files::name(file))?;
    let highlighter = args.highlighter()?;
    let bar =
        progress::bar(groups.iter().map(|group| group.jobs.len() as u64).sum(), "{pos}/{len}");
    // One document is indexed at a time, so a line may have to wait for those above it.
    let (mut waiting, mut printed) = (BTreeMap::new(), 0);
    for Group { document, jobs } in groups {
        let mut index = Index::new(document);
        for job in jobs {
            let highlights =
                block_on(highlighter.highlight(&mut index, &job.question, selection, |_| {}))?;
            waiting.insert(
                job.position,
                args.json_line(Some(&job.id), index.document(), &job.question, &highlights)?,
            );
            while let Some(line) = waiting.remove(&printed) {
                bar.suspend(|| std::io::stdout().write_all(line.as_bytes()))?;
                printed += 1;
            }
            bar.inc(1);
        }
    }
    Ok(())
}

impl Args {
    fn selection(&self) -> Result<Selection> {
        let budget = self.budget.map(Budget::try_from).transpose()?;
        ensure!(
            !self.all || self.actor.unit == Grain::Sentence,
            "--unit token marks a budget of tokens, so it cannot go with --all"
        );
        Ok(if self.all { Selection::All } else { Selection::of(self.actor.unit, budget) })
    }

    fn highlighter(&self) -> Result<Highlighter> {
        let (models, device) = self.models.open()?;
        self.actor.highlighter(&models, &device)
    }

    fn style(&self) -> Option<Style<'_>> {
        Style::if_asked(self.mode, self.marker, self.instruction.as_deref())
    }

    fn json_line(
        &self,
        id: Option<&RawValue>,
        document: &Document,
        question: &Question,
        highlights: &Highlights,
    ) -> Result<String> {
        let prompt = self.style().map(|style| style.prompt(document, question, &highlights.spans));
        Ok(serde_json::to_string(&Output {
            id,
            report: Report::new(document, highlights),
            prompt,
        })? + "\n")
    }
}
