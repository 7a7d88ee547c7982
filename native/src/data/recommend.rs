//! HiLight's recommendation task (section 9.2): the next item, among co-visited candidates.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Record, json_lines};
use crate::files;

const RECENT_ITEMS: usize = 10;
const DECAY: f64 = 0.85;
const QUESTION: &str = "Which item will this user choose next?";

/// A user's items, oldest first.
#[derive(Deserialize)]
pub struct History {
    #[serde(default)]
    id: Value,
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: String,
    /// Its title, say, and what the user wrote of it.
    #[serde(default)]
    text: String,
    /// What a solver is shown of it as a candidate.
    #[serde(default)]
    title: String,
}

/// The histories in a file. Those with no item to learn from are left out.
pub fn read(path: &Path) -> Result<Vec<History>> {
    let mut histories = Vec::new();
    let keep = |_, history: History| {
        for Item { id, .. } in &history.items {
            ensure!(
                !id.is_empty() && !id.contains([',', ';', ':', '\n']),
                "the item id {id:?} is empty, or holds one of , ; : or a line break"
            );
        }
        histories.extend((history.items.len() > 1).then_some(history));
        Ok(())
    };
    files::read_data(path)
        .and_then(|bytes| json_lines::for_each(&bytes, usize::MAX, keep))
        .with_context(|| files::name(path))?;
    Ok(histories)
}

impl History {
    /// All but the last item, which is the answer and so never enters the graph.
    fn known(&self) -> &[Item] {
        &self.items[..self.items.len() - 1]
    }
}

/// Which items were chosen near each other.
pub struct Graph<'a> {
    neighbours: HashMap<&'a str, HashMap<&'a str, f64>>,
    most_popular: Vec<&'a str>,
    titles: HashMap<&'a str, &'a str>,
}

fn best_first(scores: BTreeMap<&str, f64>) -> Vec<&str> {
    let mut items = Vec::from_iter(scores);
    items.sort_by(|a, b| b.1.total_cmp(&a.1));
    items.into_iter().map(|(item, _)| item).collect()
}

fn one_line(id: &str, words: [&str; 2]) -> String {
    format!(
        "{id}: {}",
        Vec::from_iter(words.iter().flat_map(|text| text.split_whitespace())).join(" ")
    )
    .trim_end_matches([' ', ':'])
    .into()
}

impl<'a> Graph<'a> {
    /// Links the items that are at most `radius` apart in a history.
    pub fn new(histories: &'a [History], radius: usize) -> Self {
        let (mut neighbours, mut counts, mut titles) =
            (HashMap::<_, HashMap<_, _>>::new(), BTreeMap::new(), HashMap::new());
        for items in histories.iter().map(History::known) {
            for (at, item) in items.iter().enumerate() {
                *counts.entry(item.id.as_str()).or_default() += 1.0;
                titles.extend(
                    (!item.title.is_empty()).then_some((item.id.as_str(), item.title.as_str())),
                );
                for near in items[at + 1..].iter().take(radius) {
                    for (from, to) in [(item, near), (near, item)] {
                        *neighbours
                            .entry(from.id.as_str())
                            .or_default()
                            .entry(to.id.as_str())
                            .or_default() += 1.0;
                    }
                }
            }
        }
        Self { neighbours, most_popular: best_first(counts), titles }
    }

    /// The question of a history's last item. That item is a candidate only if the graph finds it.
    pub fn record(&self, history: &History, candidates: usize) -> Record {
        let (known, mut scores) = (history.known(), BTreeMap::new());
        for (rank, recent) in (0..).zip(known.iter().rev().take(RECENT_ITEMS)) {
            for (&item, count) in self.neighbours.get(recent.id.as_str()).into_iter().flatten() {
                *scores.entry(item).or_default() += DECAY.powi(rank) * count;
            }
        }
        let mut seen = HashSet::<&str>::from_iter(known.iter().map(|item| item.id.as_str()));
        let ranked = best_first(scores)
            .into_iter()
            .chain(self.most_popular.iter().copied())
            .filter(|item| seen.insert(item));
        Record {
            id: history.id.clone(),
            question: QUESTION.into(),
            document: Vec::from_iter(
                known.iter().map(|item| one_line(&item.id, [&item.title, &item.text])),
            )
            .join("\n\n"),
            answers: vec![history.items[known.len()].id.clone()],
            candidates: ranked
                .take(candidates)
                .map(|item| one_line(item, [self.titles.get(item).unwrap_or(&""), ""]))
                .collect(),
            ..Default::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recent_neighbours_come_first_then_popular_items_and_no_answer_leaks() {
        let item = |id: char| Item { id: id.into(), text: String::new(), title: String::new() };
        let histories = ["abZ", "axY", "byY", "pY", "pY", "qY"]
            .map(|ids| History { id: Value::Null, items: ids.chars().map(item).collect() });
        let record = Graph::new(&histories, 1).record(&histories[0], 4);
        assert_eq!((record.document.as_str(), record.answers), ("a\n\nb", vec!["Z".into()]));
        assert_eq!(record.candidates, ["y", "x", "p", "q"]);
    }
}
