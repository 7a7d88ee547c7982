//! Word's automatic numbers, by which contracts refer to their clauses.

use std::collections::HashMap;

use roxmltree::Node;

use super::archive::{attribute, by_id, child, named, value};

pub(super) const LEVELS: usize = 9;
/// Past this, letters and Roman numerals would only grow longer.
const LARGEST_SPELLED: usize = 3_999;

pub(super) struct Numbering<'a> {
    lists: HashMap<&'a str, Node<'a, 'a>>,
    schemes: HashMap<&'a str, Node<'a, 'a>>,
    /// Each scheme's last number at each level. Lists of one scheme count on from each other.
    counts: HashMap<&'a str, [Option<usize>; LEVELS]>,
    /// The lists and levels whose own start has been applied.
    restarted: std::collections::HashSet<(&'a str, usize)>,
}

impl<'a> Numbering<'a> {
    pub fn new(root: Node<'a, 'a>) -> Self {
        Self {
            lists: by_id(root, "numId"),
            schemes: by_id(root, "abstractNumId"),
            counts: HashMap::new(),
            restarted: Default::default(),
        }
    }

    /// Counts a paragraph of the list `id`, and gives its label unless it has a bullet.
    pub fn next(&mut self, id: &'a str, depth: usize) -> Option<String> {
        let list = *self.lists.get(id)?;
        let scheme_id = value(list, &["abstractNumId"])?;
        let scheme = *self.schemes.get(scheme_id)?;
        let at = |parent: Node<'a, 'a>, name, depth: usize| {
            named(parent.children(), name)
                .find(|&node| number(attribute(node, "ilvl")) == Some(depth))
        };
        let level = |depth| {
            let own = at(list, "lvlOverride", depth).and_then(|own| child(own, &["lvl"]));
            own.or_else(|| at(scheme, "lvl", depth))
        };
        let start =
            |depth| level(depth).and_then(|level| number(value(level, &["start"]))).unwrap_or(1);
        let restart = at(list, "lvlOverride", depth)
            .and_then(|own| number(value(own, &["startOverride"])))
            .filter(|_| self.restarted.insert((id, depth)));
        let counts = self.counts.entry(scheme_id).or_default();
        counts[depth] = restart.or(counts[depth].map(|last| last + 1)).or(Some(start(depth)));
        counts[depth + 1..].fill(None);

        let form =
            |depth| level(depth).and_then(|level| value(level, &["numFmt"])).unwrap_or("decimal");
        let own = level(depth).filter(|_| form(depth) != "bullet")?;
        let is_legal = child(own, &["isLgl"]).is_some();
        let mut label = value(own, &["lvlText"])?.to_owned();
        for (above, count) in counts.iter_mut().enumerate().take(depth + 1) {
            let count = *count.get_or_insert_with(|| start(above));
            let spelled = spell(count, if is_legal { "decimal" } else { form(above) });
            label = label.replace(&format!("%{}", above + 1), &spelled);
        }
        Some(label)
    }
}

pub(super) fn number(text: Option<&str>) -> Option<usize> {
    text?.parse::<u16>().ok().map(usize::from)
}

/// A number in one of Word's forms.
pub(super) fn spell(count: usize, form: &str) -> String {
    let letters =
        || char::from(b'a' + ((count - 1) % 26) as u8).to_string().repeat(count.div_ceil(26));
    match form {
        "none" => String::new(),
        _ if !(1..=LARGEST_SPELLED).contains(&count) => count.to_string(),
        "lowerLetter" => letters(),
        "upperLetter" => letters().to_uppercase(),
        "lowerRoman" => roman(count),
        "upperRoman" => roman(count).to_uppercase(),
        "decimalZero" => format!("{count:02}"),
        _ => count.to_string(),
    }
}

fn roman(mut count: usize) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let spell = |(value, numeral): (usize, &str)| {
        let times = count / value;
        count %= value;
        numeral.repeat(times)
    };
    values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')).map(spell).collect()
}
