//! One question's way through the pipeline.

use super::decide::{Decision, Scores, decide};
use super::embeddings::Embeddings;
use super::passage::Passage;
use super::ranking::fuse;
use super::reader::Reader;
use super::scan::{Scan, scan};
use super::select::{Scored, closest, select, with_runners_up};
use super::{Budget, Evidence, Highlights, Progress, Question, Selection, Stage, top_tokens};
use crate::Result;
use crate::document::Document;
use crate::model::Model;

pub(super) struct Search<'a, R> {
    pub document: &'a Document,
    pub passage: &'a Passage,
    pub question: &'a Question,
    pub selection: Selection,
    pub embedder: Option<(&'a Model, &'a mut Embeddings)>,
    /// Each sentence's nearness to the question, once every sentence is embedded.
    pub similarities: Option<Vec<f32>>,
    pub report: R,
}

impl<R: FnMut(Progress)> Search<'_, R> {
    /// Embeddings help to order the windows if they are ready; the scan never waits for them.
    pub async fn scan(&mut self, scanner: &Reader<'_>) -> Result<Scan> {
        self.compare_if_embedded().await?;
        let Self { document, passage, selection, report, .. } = self;
        let report = |done, scores: &[f32]| {
            let provisional = &|| select(document, passage, Scored::all(scores), *selection).spans;
            report(Progress { stage: Stage::Scanning, done, provisional });
        };
        scan(scanner, passage, self.similarities.as_deref(), report).await
    }

    /// The judge's evidence if there is a judge, else the scan's, and failing that the best guesses.
    pub async fn conclude(
        &mut self,
        scan: &Scan,
        judge: Option<&Reader<'_>>,
    ) -> Result<Highlights> {
        let (document, passage, selection) = (self.document, self.passage, self.selection);
        if let Selection::Tokens(budget) = selection {
            return Ok(top_tokens::select(
                document,
                passage,
                &scan.logits,
                budget.unwrap_or(Budget::DEFAULT),
            ));
        }
        let scanned = select(document, passage, Scored::all(&scan.scores), selection);
        if judge.is_none() && !scanned.spans.is_empty() {
            return Ok(with_runners_up(document, Scored::all(&scan.scores), scanned));
        }
        let ranking = self.rank(scan, &scanned.spans).await?;
        let Some(judge) = judge else {
            let guesses = ranking
                .into_iter()
                .map(|sentence| Scored { sentence, score: scan.scores[sentence] });
            let guessed = Highlights { closest: closest(document, guesses), ..scanned };
            return Ok(with_runners_up(document, Scored::all(&scan.scores), guessed));
        };

        (self.report)(Progress {
            stage: Stage::Deciding,
            done: 0.0,
            provisional: &|| scanned.spans.clone(),
        });
        let judged = |scores: &Scores| {
            Vec::from_iter(scores.iter().map(|(&sentence, &score)| Scored { sentence, score }))
        };
        let report = |done, scores: &Scores| {
            let provisional =
                &|| select(document, passage, judged(scores).into_iter(), selection).spans;
            (self.report)(Progress { stage: Stage::Deciding, done, provisional });
        };
        let exhaust = (selection == Selection::All).then_some(scan.scores.as_slice());
        let Decision { scores, capped } =
            decide(judge, document, &ranking, exhaust, report).await?;
        let mut judged = judged(&scores);
        let mut highlights =
            Highlights { capped, ..select(document, passage, judged.iter().copied(), selection) };
        if highlights.spans.is_empty() {
            judged.sort_by(|a, b| b.score.total_cmp(&a.score));
            highlights.closest = closest(document, judged.iter().copied());
        }
        Ok(with_runners_up(document, judged.into_iter(), highlights))
    }

    /// Every sentence, best first. `shown` stays on show while the rest of them are embedded.
    pub async fn rank(&mut self, scan: &Scan, shown: &[Evidence]) -> Result<Vec<usize>> {
        let sentences = self.document.sentences().len();
        while let Some((model, embeddings)) = &mut self.embedder
            && embeddings.len() < sentences
        {
            let done = embeddings.len() as f32 / sentences as f32;
            (self.report)(Progress {
                stage: Stage::Indexing,
                done,
                provisional: &|| shown.to_vec(),
            });
            embeddings.extend(self.document, model).await?;
        }
        self.compare_if_embedded().await?;
        Ok(fuse([scan.scores.as_slice()].into_iter().chain(self.similarities.as_deref())))
    }

    async fn compare_if_embedded(&mut self) -> Result<()> {
        if let (Some((model, embeddings)), None) = (&self.embedder, &self.similarities)
            && embeddings.len() == self.document.sentences().len()
        {
            self.similarities = Some(embeddings.similarities(self.question, model).await?);
        }
        Ok(())
    }
}
