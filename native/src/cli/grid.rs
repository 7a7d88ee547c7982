//! `highlight` on a folder, or with a list of questions.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use h2s_core::document::decode_text;
use h2s_core::formats;
use h2s_core::highlight::{Highlighter, Index, Question, Selection};
use h2s_core::render::grid::{CSV_HEADER, Cell, Status};
use html_escape::encode_text;
use walkdir::WalkDir;

use super::highlight::Format;
use crate::{files, present, progress};

pub(super) fn questions(file: &Path) -> Result<Vec<Question>> {
    let read = || anyhow::Ok(Question::list(&decode_text(&files::read_input(file)?)?)?);
    read().with_context(|| files::name(file))
}

/// Each file under `root`, or `root` itself, by its path from there. One that cannot be listed is kept.
pub(super) fn documents(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    if root == Path::new(files::STANDARD_INPUT) {
        return Ok(vec![(files::name(root), root.into())]);
    }
    root.metadata().with_context(|| files::name(root))?;
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| {
        entry.depth() == 0 || !formats::is_clutter(&entry.file_name().to_string_lossy())
    });
    let paths = entries.filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| entry.into_path()),
        Err(error) => error.path().filter(|_| error.loop_ancestor().is_none()).map(Path::to_owned),
    });
    let named = |path: PathBuf| {
        let within = path.strip_prefix(root).ok().filter(|_| root.is_dir());
        (within.unwrap_or(&path).display().to_string(), path)
    };
    let documents = Vec::from_iter(paths.map(named));
    ensure!(!documents.is_empty(), "{} holds no files", root.display());
    Ok(documents)
}

pub(super) fn run(
    documents: &[(String, PathBuf)],
    questions: &[Question],
    highlighter: &Highlighter,
    selection: Selection,
    format: Format,
) -> Result<()> {
    let bar = progress::bar((documents.len() * questions.len()) as u64, "{pos}/{len}");
    let print = |text: &str| bar.suspend(|| std::io::stdout().write_all(text.as_bytes()));
    let mut table = String::from_iter(
        questions.iter().map(|one| format!("<th>{}</th>", encode_text(one.text()))),
    );
    print(if format == Format::Csv { CSV_HEADER } else { "" })?;
    for (name, path) in documents {
        let mut index = files::read_document(path).map(Index::new);
        table += &format!("</tr>\n<tr><th>{}</th>", encode_text(name));
        for question in questions {
            let cell = match &mut index {
                Ok(index) => {
                    let highlights = pollster::block_on(highlighter.highlight(
                        index,
                        question,
                        selection,
                        |_| {},
                    ))?;
                    Cell::new(name, question, index.document(), &highlights)
                }
                Err(error) => Cell::unreadable(name, question, &format!("{error:#}")),
            };
            match format {
                Format::Csv => print(&cell.csv())?,
                Format::Html => table += &html(&cell),
                _ => print(&(serde_json::to_string(&cell)? + "\n"))?,
            }
            bar.inc(1);
        }
    }
    if format == Format::Html {
        let style = "<style>td{white-space:normal;vertical-align:top;min-width:14rem}</style>";
        let body = format!("{style}<table>\n<tr><th>File</th>{table}</tr>\n</table>\n");
        print(&present::page("Evidence", "Each quote is verbatim.", &body))?;
    }
    Ok(())
}

fn html(cell: &Cell) -> String {
    let quote = |(text, place): (&String, &String)| {
        format!("<p>{} <small>{}</small></p>", encode_text(text), encode_text(place))
    };
    let status = if cell.status == Status::Found {
        String::new()
    } else {
        format!("<b>{}</b> ", cell.status)
    };
    let quotes = String::from_iter(cell.evidence.iter().zip(&cell.places).map(quote));
    format!("<td>{quotes}{status}<i>{}</i></td>", encode_text(&cell.note))
}
