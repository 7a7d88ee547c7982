//! Sentence embeddings, which find evidence that shares no words with the question.

use std::collections::HashMap;

use bytemuck::{cast_slice, pod_collect_to_vec};
use rayon::prelude::*;

use super::Question;
use crate::Result;
use crate::document::{Document, Reading};
use crate::engine::quantise;
use crate::model::{Model, Sequence};

/// The length that the embedder was made for.
const MOST_TOKENS: usize = 254;
const MOST_HEADING_TOKENS: usize = 32;
/// A low guess, by which a batch is sized before its sentences are tokenized.
const BYTES_PER_TOKEN: usize = 4;

/// Unit vectors in int8 for the first sentences of a document. Repeated sentences share one.
#[derive(Default)]
pub(super) struct Embeddings {
    vector_of_sentence: Vec<u32>,
    vector_of_input: HashMap<blake3::Hash, u32>,
    values: Vec<i8>,
    scales: Vec<f32>,
}

impl Embeddings {
    /// How many sentences are embedded.
    pub fn len(&self) -> usize {
        self.vector_of_sentence.len()
    }

    /// Embeds the next batch of sentences. Dropping the future loses only that batch.
    pub async fn extend(&mut self, document: &Document, embedder: &Model) -> Result<()> {
        let mut room = embedder.runner().batch_tokens() * BYTES_PER_TOKEN;
        let sentences = (self.len()..document.sentences().len()).take_while(|&index| {
            let has_room = room > 0;
            room = room.saturating_sub(
                document.sentences()[index].span.range().len() + 2 * BYTES_PER_TOKEN,
            );
            has_room
        });
        let sentences: Vec<usize> = sentences.collect();
        let inputs = sentences.into_par_iter().map({
            let tokenizer = &**embedder.tokenizer();
            move |index| {
                let ids = |index| tokenizer.ids(&Reading::new(document, index, None).text);
                let mut input =
                    document.sentences()[index].heading().map_or(Ok(Vec::new()), ids)?;
                input.truncate(MOST_HEADING_TOKENS);
                input.extend(ids(index)?);
                input.truncate(MOST_TOKENS);
                Ok(tokenizer.single(&input))
            }
        });
        let inputs: Vec<Sequence> = inputs.collect::<Result<_>>()?;

        let (mut batch, mut fresh, mut vectors) = (Vec::new(), HashMap::new(), Vec::new());
        for input in inputs {
            let hash = blake3::hash(cast_slice(&input.ids));
            vectors.push(self.vector_of_input.get(&hash).copied().unwrap_or_else(|| {
                *fresh.entry(hash).or_insert_with(|| {
                    batch.push(input);
                    (self.scales.len() + batch.len() - 1) as u32
                })
            }));
        }
        for vector in embedder.runner().run(&batch).await? {
            let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
            self.scales.push(quantise(&vector, &mut self.values) / length.max(f32::MIN_POSITIVE));
        }
        self.vector_of_input.extend(fresh);
        self.vector_of_sentence.extend(vectors);
        Ok(())
    }

    /// A seal, how many vectors there are, then the three lists. Only a whole document's are saved.
    pub fn save(&self, document: &Document, maker: &str) -> Option<Vec<u8>> {
        let body = [
            &(self.scales.len() as u32).to_le_bytes()[..],
            cast_slice(&self.vector_of_sentence),
            cast_slice(&self.scales),
            cast_slice(&self.values),
        ]
        .concat();
        (self.len() == document.sentences().len())
            .then(|| [seal(document, maker, &body).as_slice(), &body].concat())
    }

    pub fn restore(document: &Document, maker: &str, saved: &[u8]) -> Option<Self> {
        let (_, body) =
            saved.split_first_chunk().filter(|(own, body)| seal(document, maker, body) == **own)?;
        let (vectors, rest) = body.split_first_chunk()?;
        let (vector_of_sentence, rest) = rest.split_at_checked(4 * document.sentences().len())?;
        let (scales, values) = rest.split_at_checked(4 * u32::from_le_bytes(*vectors) as usize)?;
        Some(Self {
            vector_of_sentence: pod_collect_to_vec(vector_of_sentence),
            vector_of_input: HashMap::new(),
            values: pod_collect_to_vec(values),
            scales: pod_collect_to_vec(scales),
        })
    }

    /// How near each embedded sentence is to the question, up to a common factor.
    pub async fn similarities(&self, question: &Question, embedder: &Model) -> Result<Vec<f32>> {
        let mut ids = embedder.tokenizer().ids(&question.reading())?;
        ids.truncate(Question::READ_TOKENS);
        let mut query = Vec::new();
        quantise(
            &embedder.runner().run(&[embedder.tokenizer().single(&ids)]).await?[0],
            &mut query,
        );
        let dot = |vector: &[i8]| {
            vector.iter().zip(&query).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum::<i32>()
        };
        let by_vector: Vec<f32> = self
            .values
            .chunks(query.len())
            .zip(&self.scales)
            .map(|(vector, scale)| dot(vector) as f32 * scale)
            .collect();
        Ok(self.vector_of_sentence.iter().map(|&vector| by_vector[vector as usize]).collect())
    }
}

/// A hash of saved embeddings and of all that they depend on.
fn seal(document: &Document, maker: &str, body: &[u8]) -> [u8; blake3::OUT_LEN] {
    let mut hasher = blake3::Hasher::new_derive_key(maker);
    hasher.update(document.text().as_bytes()).update(body);
    for sentence in document.sentences() {
        let parts = [
            sentence.span.start(),
            sentence.span.end(),
            sentence.heading().map_or(0, |above| above + 1),
        ];
        hasher.update(cast_slice(&parts.map(|part| part as u32)));
    }
    hasher.finalize().into()
}
