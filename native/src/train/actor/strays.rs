//! Questions for documents that do not answer them, from which an actor learns to stay silent.

use std::collections::HashMap;

use crate::data::Record;

const MOST_DRAWS: usize = 8;
/// A question with this many long words that a document lacks is about something else.
const LEAST_STRANGE_WORDS: usize = 2;
const LONG_WORD: usize = 5;

pub(super) struct Strays<'a> {
    sets: &'a [Vec<Record>],
    askers: HashMap<&'a str, usize>,
}

impl<'a> Strays<'a> {
    /// `sets` has each file's records.
    pub fn new(sets: &'a [Vec<Record>]) -> Self {
        let mut askers = HashMap::new();
        sets.iter()
            .flatten()
            .for_each(|record| *askers.entry(record.question.as_str()).or_default() += 1);
        Self { sets, askers }
    }

    /// Half are from the record's own file, which are the hardest. There, a question that recurs or
    /// is general may suit any document, and is passed over.
    pub fn draw(&self, record: &Record, rng: &mut fastrand::Rng) -> Option<&'a str> {
        let own = self
            .sets
            .iter()
            .position(|set| set.iter().any(|other| other.document == record.document));
        let text = record.document.to_lowercase();
        let is_specific = |question: &str| {
            let words = question
                .split(|c: char| !c.is_alphanumeric())
                .filter(|word| word.len() >= LONG_WORD);
            self.askers[question] == 1
                && words.filter(|word| !text.contains(&word.to_lowercase())).count()
                    >= LEAST_STRANGE_WORDS
        };
        (0..MOST_DRAWS).find_map(|_| {
            let set = own.filter(|_| rng.bool()).unwrap_or_else(|| rng.usize(..self.sets.len()));
            let stray =
                rng.choice(&self.sets[set]).filter(|stray| stray.document != record.document)?;
            let is_foreign = own.is_some_and(|own| own != set);
            (is_foreign || is_specific(&stray.question)).then_some(stray.question.as_str())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_question_that_may_suit_the_document_is_never_drawn() {
        let record = |question: &str, document: &str| Record {
            question: question.into(),
            document: document.into(),
            ..Default::default()
        };
        let own = [
            ("Which walrus colony?", "Models and baselines."),
            ("What baselines?", "a"),
            ("Which glacier melted?", "b"),
            ("Governing statute?", "c"),
            ("Governing statute?", "d"),
        ];
        let sets = [
            own.map(|(question, document)| record(question, document)).to_vec(),
            vec![record("Who?", "e")],
        ];
        let (strays, mut rng) = (Strays::new(&sets), fastrand::Rng::with_seed(0));
        let drawn =
            BTreeSet::from_iter((0..200).filter_map(|_| strays.draw(&sets[0][0], &mut rng)));
        assert_eq!(drawn, ["Which glacier melted?", "Who?"].into());
    }
}
