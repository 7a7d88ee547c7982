//! What each request does.

use anyhow::{Result, ensure};
use h2s_core::ask::{Answer, Blocks, Structure, prompt};
use h2s_core::document::Document;
use h2s_core::highlight::{Evidence, Highlights, Question, Selection, Stage};
use h2s_core::render::grid::Cell;
use h2s_core::render::{self, Marker, Offsets, Place, Quote, Report, Style};
use serde::Serialize;

use super::documents::{Opened, Outcome};
use super::protocol::{Answered, Draft, Form, Options, Passage, Request, Summary, Update};
use super::state::{Engine, State};
use crate::link::Caller;

/// `static/js/highlighter.js` describes the fields.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Found<'a> {
    Progress { stage: Stage, done: f32, spans: Vec<Quote<'a>> },
    Result { report: Report<'a>, prompt: Option<String>, is_final: bool },
}

impl Engine {
    pub async fn handle(&self, request: Request, caller: Caller) -> Result<()> {
        match request {
            Request::Start(setup) => self.load(&setup, caller).await?,
            Request::Allow => self.change(|state| state.is_large_allowed = true),
            Request::Actor(file) => self.use_actor(file).await?,
            Request::Open { extract, saved } => {
                let document = Document::from_extract(extract.decode()?)?;
                caller.send(&serde_bytes::Bytes::new(&[]));
                self.keep(document, saved, caller).await?
            }
            Request::Ask { document, question, selection } => {
                self.ask(&*self.opened(document)?, &Question::new(&question)?, selection, caller)
                    .await?
            }
            Request::Find { document, question, options } => {
                self.find(&*self.opened(document)?, &Question::new(&question)?, &options, caller)
                    .await?
            }
            Request::Cell { document, name, question, selection } => {
                let (opened, question) = (self.opened(document)?, Question::new(&question)?);
                let found = self
                    .answer(&opened, (&question, selection), State::is_final, |_, _, _| {})
                    .await?;
                caller.send(&Cell::new(&name, &question, &opened.document, &found.highlights));
            }
            Request::Heat { document } => {
                let (opened, _turn) = (self.opened(document)?, self.turn().await);
                let (highlighter, mut index) = self.lock(&opened).await?;
                caller.send(&highlighter.heat(&mut index)?);
            }
            Request::Render { document, name, question, found, spans, form } => {
                let (opened, _turn) = (self.opened(document)?, self.turn().await);
                let (highlighter, mut index) = self.lock(&opened).await?;
                let found = highlighter.with_spans(&mut index, found, spans)?;
                caller.send(&write(
                    form,
                    &name,
                    &opened.document,
                    &Question::new(&question)?,
                    &found,
                )?);
            }
            Request::Compose { document, question, bytes } => caller.send(
                &self.compose(&*self.opened(document)?, &Question::new(&question)?, bytes).await?,
            ),
            Request::Check { document, output } => {
                caller.send(&check(&self.opened(document)?.document, &output)?)
            }
        }
        Ok(())
    }

    async fn ask(
        &self,
        opened: &Opened,
        question: &Question,
        selection: Selection,
        caller: Caller,
    ) -> Result<()> {
        let mut seen = 0;
        loop {
            let report = |stage, done, spans| caller.send(&Update::Progress { stage, done, spans });
            let Outcome { highlights, generation, is_final, milliseconds } = self
                .answer(opened, (question, selection), |state| state.generation != seen, report)
                .await?;
            let passages = highlights
                .ranked()
                .iter()
                .chain(&highlights.runners_up)
                .map(|&found| passage(&opened.document, found))
                .collect();
            caller.send(&Update::Answered(Answered {
                highlights,
                passages,
                is_final,
                milliseconds,
            }));
            seen = generation;
        }
    }

    async fn find(
        &self,
        opened: &Opened,
        question: &Question,
        options: &Options,
        caller: Caller,
    ) -> Result<()> {
        let (document, selection, mut seen) =
            (&*opened.document, Selection::new(options.all, options.budget)?, 0);
        let style = Style::if_asked(options.mode, options.marker, options.instruction.as_deref());
        loop {
            let report = |stage, done, spans: Vec<Evidence>| {
                caller.send(&Found::Progress {
                    stage,
                    done,
                    spans: Offsets::Utf16.quotes(document, &spans),
                })
            };
            let Outcome { highlights, generation, is_final, .. } = self
                .answer(opened, (question, selection), |state| state.generation != seen, report)
                .await?;
            let prompt = style.map(|style| style.prompt(document, question, &highlights.spans));
            caller.send(&Found::Result {
                report: Report::counting(Offsets::Utf16, document, &highlights),
                prompt,
                is_final,
            });
            if is_final {
                return Ok(());
            }
            seen = generation;
        }
    }

    async fn compose(&self, opened: &Opened, question: &Question, bytes: usize) -> Result<Draft> {
        let (document, mut blocks) = (&opened.document, Blocks::new(&opened.document));
        let all = blocks.all().len();
        if document.text().len() > bytes {
            let _turn = self.turn().await;
            let (highlighter, mut index) = self.lock(opened).await?;
            let (found, ranking) = highlighter.rank(&mut index, question, |_| {}).await?;
            blocks =
                blocks.best(found.sentences(document).into_iter().chain(ranking), bytes, |block| {
                    block.text.len()
                });
        }
        Ok(Draft { messages: prompt::h2s(&blocks, question), blocks: [blocks.all().len(), all] })
    }
}

fn passage(document: &Document, evidence: Evidence) -> Passage {
    Passage { evidence, place: Place::of(document, evidence.span).label() }
}

fn write(
    form: Form,
    name: &str,
    document: &Document,
    question: &Question,
    found: &Highlights,
) -> Result<String> {
    #[derive(Serialize)]
    struct Export<'a> {
        file: &'a str,
        question: &'a str,
        #[serde(flatten)]
        report: Report<'a>,
    }
    Ok(match form {
        Form::Quotes => render::quotes(name, document, found),
        Form::Prompt(mode) => render::prompt(document, question, found, mode, Marker::Default),
        Form::Markdown => render::markdown(name, document, question, found),
        Form::Json => serde_json::to_string_pretty(&Export {
            file: name,
            question: question.text(),
            report: Report::new(document, found),
        })?,
    })
}

fn check(document: &Document, output: &str) -> Result<Summary> {
    let answer = Answer::new(document, &Blocks::new(document), output);
    ensure!(
        answer.structure != Structure::Missing,
        "the model's reply lacks its evidence, summary or answer; try a larger model"
    );
    let cite = |cited: &h2s_core::ask::Citation| {
        (cited.number, passage(document, Evidence { span: cited.span, score: 1.0 }))
    };
    let (citations, notices) = (answer.evidence.iter().map(cite).collect(), answer.notices());
    Ok(Summary { summary: answer.summary, answer: answer.answer, citations, notices })
}
