//! The parts of a report: tables for a terminal or a page, and plots.

use h2s_core::metrics::Estimate;
use html_escape::{encode_double_quoted_attribute, encode_text};

const STYLE: &str = "body{max-width:64rem;margin:2rem auto;padding:0 1rem;font:15px/1.5 system-ui}\
    table{border-collapse:collapse;font-size:13px}td,th{padding:.2rem .6rem;border-bottom:1px solid #ccc;text-align:left;white-space:nowrap}\
    svg{display:block;width:100%;max-width:760px;font-size:13px}rect{fill:#7fa3dc}rect.evidence,circle{fill:#d99a00}\
    line{stroke:#222}line.grid{stroke:#ddd}polyline{fill:none;stroke:#3b6cc0}";
/// Of everything that is drawn in a figure.
pub const WIDTH: f64 = 700.0;
const LABEL_WIDTH: f64 = 280.0;
const ROW_HEIGHT: usize = 24;
const MOST_POINTS: usize = 200;

/// A page that stands alone. `title` and `introduction` are text.
pub fn page(title: &str, introduction: &str, body: &str) -> String {
    let (title, introduction) = (encode_text(title), encode_text(introduction));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{title}</title>\n<style>{STYLE}</style>\n\
         <h1>{title}</h1>\n<p>{introduction}</p>\n{body}</html>\n"
    )
}

/// The first row is the header.
pub fn html_table<const N: usize>(rows: &[[String; N]]) -> String {
    let row = |(index, cells): (usize, &[String; N])| {
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>\n",
            cells.each_ref().map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell))).concat()
        )
    };
    format!("<table>\n{}</table>\n", String::from_iter(rows.iter().enumerate().map(row)))
}

pub fn text_table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn mean(estimate: Option<Estimate>) -> String {
    estimate.map_or("-".into(), |estimate| format!("{:.3}", estimate.mean))
}

pub fn interval(Estimate { mean, low, high }: Estimate) -> String {
    format!("{mean:.3} ({low:.3} to {high:.3})")
}

/// A bar from zero for each estimate, on a scale that takes in `least` and all of them.
pub fn bars(title: &str, rows: &[(String, Estimate)], least: [f64; 2]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let [from, to] =
        extent(rows.iter().flat_map(|(_, estimate)| [estimate.low, estimate.high]).chain(least));
    let x = |value: f64| LABEL_WIDTH + (value - from) / (to - from) * (WIDTH - LABEL_WIDTH);
    let (bottom, mut shapes) = (rows.len() * ROW_HEIGHT, String::new());
    for tick in ticks([from, to]) {
        let (x, y) = (x(tick), bottom + 16);
        shapes += &format!(
            "<line class='grid' x1='{x:.1}' x2='{x:.1}' y2='{bottom}'/><text x='{x:.1}' y='{y}' text-anchor='middle'>{tick:.2}</text>"
        );
    }
    for (index, (label, Estimate { mean, low, high })) in rows.iter().enumerate() {
        shapes += &format!(
            "<g transform='translate(0 {})'><text y='16'>{}: {mean:.3}</text>\
             <rect x='{:.1}' y='4' width='{:.1}' height='16'/><line x1='{:.1}' x2='{:.1}' y1='12' y2='12'/></g>",
            index * ROW_HEIGHT,
            encode_text(label),
            x(mean.min(0.0)),
            (x(*mean) - x(0.0)).abs(),
            x(*low),
            x(*high),
        );
    }
    figure(title, bottom + ROW_HEIGHT, &shapes)
}

/// A `line`, averaged where it has many points, and `dots`, over a count that starts at zero.
pub fn curve(title: &str, line: &[[f64; 2]], dots: &[[f64; 2]]) -> String {
    const LEFT: f64 = 70.0;
    const BOTTOM: f64 = 170.0;
    let mean = |points: &[[f64; 2]]| {
        [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / points.len() as f64)
    };
    let line = Vec::from_iter(line.chunks(line.len().div_ceil(MOST_POINTS).max(1)).map(mean));
    let along = |axis: usize| line.iter().chain(dots).map(move |point| point[axis]);
    let ([_, last], [low, high]) = (extent(along(0).chain([0.0, 1.0])), extent(along(1)));
    let place = |&[x, y]: &[f64; 2]| {
        [LEFT + x / last * (WIDTH - LEFT), BOTTOM - (y - low) / (high - low) * (BOTTOM - 10.0)]
    };
    let mut shapes = String::new();
    for (count, value) in ticks([0.0, last]).zip(ticks([low, high])) {
        let [x, y] = place(&[count, value]);
        let value = if high - low < 0.01 { format!("{value:.2e}") } else { format!("{value:.3}") };
        shapes += &format!(
            "<line class='grid' x1='{LEFT}' x2='{WIDTH}' y1='{y:.1}' y2='{y:.1}'/><text y='{y:.1}' dy='4'>{value}</text>\
             <text x='{x:.1}' y='{BOTTOM}' dy='20' text-anchor='middle'>{count:.0}</text>"
        );
    }
    shapes += &format!(
        "<polyline points='{}'/>",
        String::from_iter(line.iter().map(place).map(|[x, y]| format!("{x:.1},{y:.1} ")))
    );
    shapes.extend(
        dots.iter().map(place).map(|[x, y]| format!("<circle cx='{x:.1}' cy='{y:.1}' r='4'/>")),
    );
    figure(title, BOTTOM as usize + ROW_HEIGHT, &shapes)
}

pub fn figure(title: &str, height: usize, shapes: &str) -> String {
    let title = encode_double_quoted_attribute(title);
    format!(
        "<h2>{title}</h2>\n<svg role='img' aria-label=\"{title}\" viewBox='0 0 720 {height}'>{shapes}</svg>\n"
    )
}

/// The least and the greatest, which are never the same.
fn extent(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let [low, high] =
        values.fold([f64::MAX, f64::MIN], |[low, high], value| [low.min(value), high.max(value)]);
    [low, if high > low { high } else { low + 1.0 }]
}

fn ticks([from, to]: [f64; 2]) -> impl Iterator<Item = f64> {
    (0..=4).map(move |nth| from + (to - from) * f64::from(nth) / 4.0)
}
