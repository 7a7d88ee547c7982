//! The pipeline: index a document once, then for each question scan, decide and select.

mod decide;
mod embeddings;
mod excerpt;
mod heat;
mod index;
mod outcome;
mod passage;
mod query;
mod ranking;
mod reader;
mod scan;
mod search;
mod select;
mod top_tokens;

pub use excerpt::{Excerpt, Grain, Unit};
pub use index::Index;
pub use outcome::{Evidence, Highlights, Progress, Stage, unread_notice};
pub use passage::sigmoid;
pub use query::{Budget, Question, Selection};
pub use top_tokens::BRIDGED_TOKENS;

use self::reader::Reader;
use self::search::Search;
use crate::model::Model;
use crate::{Error, Result};

/// The models that find evidence. One actor is enough; the other two make it better.
#[derive(Clone)]
pub struct Highlighter {
    scanner: Model,
    embedder: Option<Model>,
    judge: Option<Model>,
}

impl Highlighter {
    /// A highlighter in which this actor reads the whole text.
    pub fn new(scanner: Model) -> Result<Self> {
        Ok(Self { scanner: expect_actor(scanner, true)?, embedder: None, judge: None })
    }

    /// Adds sentence embeddings to the ranking of candidates and best guesses.
    pub fn with_embedder(self, embedder: Model) -> Result<Self> {
        Ok(Self { embedder: Some(expect_actor(embedder, false)?), ..self })
    }

    /// Lets a second actor decide among the best candidates.
    pub fn with_judge(self, judge: Model) -> Result<Self> {
        Ok(Self { judge: Some(expect_actor(judge, true)?), ..self })
    }

    /// Does a little of the indexing that a question would otherwise wait for, and says whether
    /// any remains.
    pub async fn prepare_step(&self, index: &mut Index) -> Result<bool> {
        index.passage.get(&index.document, &self.scanner)?;
        let Some(embedder) = &self.embedder else { return Ok(false) };
        let (embeddings, sentences) =
            (index.embeddings.get_or_default(embedder)?, index.document.sentences().len());
        if embeddings.len() < sentences {
            embeddings.extend(&index.document, embedder).await?;
        }
        Ok(embeddings.len() < sentences)
    }

    /// The embeddings, once they are all made, as bytes for [`Highlighter::restore`]. `maker` is
    /// anything that tells this embedder from any other.
    pub fn save(&self, index: &mut Index, maker: &str) -> Option<Vec<u8>> {
        index.embeddings.get_or_default(self.embedder.as_ref()?).ok()?.save(&index.document, maker)
    }

    /// Takes saved embeddings, unless they are damaged, or of other sentences or another `maker`.
    pub fn restore(&self, index: &mut Index, maker: &str, saved: &[u8]) -> Option<()> {
        let restored = embeddings::Embeddings::restore(&index.document, maker, saved)?;
        *index.embeddings.get_or_default(self.embedder.as_ref()?).ok()? = restored;
        Some(())
    }

    /// How the scan scored single tokens for the last question: the hottest, in order.
    pub fn heat(&self, index: &mut Index) -> Result<Vec<Evidence>> {
        let passage = index.passage.get(&index.document, &self.scanner)?;
        let scan = index.last_scan.get_or_default(&self.scanner)?;
        Ok(scan.as_ref().map_or(Vec::new(), |(_, scan)| heat::of_tokens(passage, &scan.logits)))
    }

    /// `found` with other whole sentences as its evidence, in order, as when a reader asks for more.
    pub fn with_spans(
        &self,
        index: &mut Index,
        found: Highlights,
        spans: Vec<Evidence>,
    ) -> Result<Highlights> {
        let (passage, document) =
            (index.passage.get(&index.document, &self.scanner)?, &index.document);
        let sentences = |spans: &[Evidence]| {
            Vec::from_iter(spans.iter().flat_map(|one| document.sentences_in(one.span)))
        };
        let (before, after) = (sentences(&found.spans), sentences(&spans));
        let marked: usize = after.iter().map(|&sentence| passage.tokens_of(sentence).len()).sum();
        Ok(Highlights {
            left_out: (found.left_out + before.len()).saturating_sub(after.len()),
            marked_share: marked as f32 / passage.ids.len().max(1) as f32,
            spans,
            ..found
        })
    }

    /// The same models, each run through `wrap`'s runner.
    pub fn map_models(self, wrap: impl Fn(Model) -> Model) -> Self {
        let Self { scanner, embedder, judge } = self;
        Self { scanner: wrap(scanner), embedder: embedder.map(&wrap), judge: judge.map(&wrap) }
    }

    /// Finds the evidence for `question`, calling `report` after each batch.
    /// Dropping the future cancels the question and leaves the index usable.
    pub async fn highlight(
        &self,
        index: &mut Index,
        question: &Question,
        selection: Selection,
        report: impl FnMut(Progress),
    ) -> Result<Highlights> {
        Ok(self.search(index, question, selection, false, report).await?.0)
    }

    /// What [`Selection::Passing`] marks, and the index of every sentence from the most promising down.
    pub async fn rank(
        &self,
        index: &mut Index,
        question: &Question,
        report: impl FnMut(Progress),
    ) -> Result<(Highlights, Vec<usize>)> {
        self.search(index, question, Selection::Passing, true, report).await
    }

    /// Every sentence's index, best first, by its words and its embedding alone. No actor reads it.
    pub async fn retrieve(&self, index: &mut Index, query: &Question) -> Result<Vec<usize>> {
        while self.prepare_step(index).await? {}
        let passage = index.passage.get(&index.document, &self.scanner)?;
        let texts = Vec::from_iter(
            (0..passage.sentences()).map(|nth| &passage.ids[passage.tokens_of(nth)]),
        );
        let mut lists = vec![ranking::bm25(&Reader::new(&self.scanner, query)?.question, &texts)];
        if let Some(embedder) = &self.embedder {
            lists.push(
                index.embeddings.get_or_default(embedder)?.similarities(query, embedder).await?,
            );
        }
        Ok(ranking::fuse(lists.iter().map(Vec::as_slice)))
    }

    async fn search(
        &self,
        index: &mut Index,
        question: &Question,
        selection: Selection,
        is_ranked: bool,
        report: impl FnMut(Progress),
    ) -> Result<(Highlights, Vec<usize>)> {
        let Index { document, is_foreign, passage, last_scan, embeddings } = index;
        let passage = passage.get(document, &self.scanner)?;
        let scanner = Reader::new(&self.scanner, question)?;
        let judge = self.judge.as_ref().filter(|_| !matches!(selection, Selection::Tokens(_)));
        let judge = judge.map(|judge| Reader::new(judge, question)).transpose()?;
        let embedder = match &self.embedder {
            Some(model) => Some((model, embeddings.get_or_default(model)?)),
            None => None,
        };
        let mut search =
            Search { document, passage, question, selection, embedder, similarities: None, report };

        let last_scan = last_scan.get_or_default(&self.scanner)?;
        let scan = match last_scan.take() {
            Some((asked, scan)) if asked == *question => scan,
            _ => search.scan(&scanner).await?,
        };
        let (_, scan) = last_scan.insert((question.clone(), scan));
        let mut ranking = Vec::new();
        let found = search.conclude(scan, judge.as_ref()).await?;
        if is_ranked {
            ranking = search.rank(scan, &found.spans).await?;
        }
        let highlights = Highlights {
            tokens: passage.ids.len(),
            question_cut: scanner.is_question_cut
                || judge.as_ref().is_some_and(|judge| judge.is_question_cut),
            foreign: *is_foreign,
            unread_pages: document.unread_pages().into(),
            device: self.scanner.device().into(),
            ..found
        };
        Ok((highlights, ranking))
    }
}

fn expect_actor(model: Model, is_actor: bool) -> Result<Model> {
    match (model.is_actor(), is_actor) {
        (false, true) => Err(Error::Model("the model is no actor: it has no HiLight head".into())),
        (true, false) => {
            Err(Error::Model("the model is an actor, where an embedder is needed".into()))
        }
        _ => Ok(model),
    }
}
