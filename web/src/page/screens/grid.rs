//! Puts a saved list of questions to a folder of documents.

use anyhow::{Result, ensure};
use h2s_core::formats::is_clutter;
use h2s_core::highlight::Question;
use h2s_core::render::grid::{CSV_HEADER, Cell, Status};
use leptos::prelude::*;
use web_sys::File;

use crate::engine::protocol::Request;
use crate::page::browser::{Choice, chooser, download, switch};
use crate::page::opening;
use crate::page::state::{State, Task};
use crate::page::storage::Setting;

#[derive(Clone, Copy)]
struct Grid {
    state: State,
    /// Each by its path within the folder.
    files: RwSignal<Vec<(String, File)>, LocalStorage>,
    questions: RwSignal<Vec<Question>>,
    /// One for each file that is done.
    rows: RwSignal<Vec<Vec<Cell>>>,
    is_running: RwSignal<bool>,
    task: Task,
}

pub(in crate::page) fn grid(state: State) -> AnyView {
    let grid = Grid {
        state,
        files: RwSignal::new_local(Vec::new()),
        questions: RwSignal::default(),
        rows: RwSignal::default(),
        is_running: RwSignal::default(),
        task: Task::default(),
    };
    let list = RwSignal::new(Setting::QUESTIONS.get());
    Effect::new(move || Setting::QUESTIONS.set(&list.read()));
    let run = move |_| {
        if grid.is_running.get() {
            return grid.stop();
        }
        state.error.set(None);
        grid.task.start(state, async move {
            grid.run(&list.get_untracked()).await.map(|()| grid.stop()).inspect_err(|_| grid.stop())
        });
    };
    let save = move |_| {
        let csv = String::from_iter(
            [CSV_HEADER.into()].into_iter().chain(grid.rows.read().iter().flatten().map(Cell::csv)),
        );
        state.attempt(std::future::ready(download("evidence.csv", "text/csv", csv.as_bytes())));
    };
    let counts = move || (grid.rows.read().len(), grid.files.read().len());
    let progress = move || match counts() {
        (0, files) if !grid.is_running.get() => format!("Files chosen: {files}."),
        (done, files) => format!("{done} of {files} files done."),
    };
    let heads = move || {
        grid.questions
            .read()
            .iter()
            .map(|question| view! { <th scope="col">{question.text().to_owned()}</th> })
            .collect_view()
    };
    view! {
        <h2>"Ask a whole folder"</h2>
        <div class="row">
            {chooser("Choose a folder", "", Choice::Folder, move |files| grid.choose(files))}
            {chooser("Choose files", "", Choice::Files, move |files| grid.choose(files))}
            <span role="status" class="faint">{progress}</span>
        </div>
        <label class="field">"Questions, one on each line. The list is saved on this device."<textarea rows="5" bind:value=list /></label>
        <div class="row">
            <button class="primary" on:click=run>{move || if grid.is_running.get() { "Stop" } else { "Run" }}</button>
            {switch("Find every match", state.wants_all)}
            <button disabled=move || matches!(counts(), (done, files) if done == 0 || done < files) on:click=save>"Download CSV"</button>
        </div>
        <div class="scroller" tabindex="0" role="region" aria-label="Results" hidden=move || grid.rows.read().is_empty()>
            <table class="grid">
                <thead><tr><th scope="col">"File"</th>{heads}</tr></thead>
                <tbody><For each=move || 0..grid.rows.read().len() key=|nth| *nth children=move |nth| grid.row(nth) /></tbody>
            </table>
        </div>
    }
    .into_any()
}

impl Grid {
    fn stop(self) {
        self.task.stop();
        self.is_running.set(false);
    }

    fn choose(self, files: Vec<File>) {
        let named = |file: File| {
            let path = js_sys::Reflect::get(&file, &"webkitRelativePath".into())
                .ok()
                .and_then(|path| path.as_string());
            (
                path.unwrap_or_default()
                    .split_once('/')
                    .map_or(file.name(), |(_, within)| within.into()),
                file,
            )
        };
        let mut files = Vec::from_iter(
            files.into_iter().map(named).filter(|(path, _)| !path.split('/').any(is_clutter)),
        );
        files.sort_by(|a, b| a.0.cmp(&b.0));
        self.stop();
        self.rows.set(Vec::new());
        self.files.set(files);
    }

    async fn run(self, list: &str) -> Result<()> {
        let (files, questions, selection) =
            (self.files.get_untracked(), Question::list(list)?, self.state.selection());
        ensure!(!files.is_empty(), "choose a folder or some files first");
        self.questions.set(questions.clone());
        self.rows.set(Vec::new());
        self.is_running.set(true);
        for (name, file) in files {
            let read = opening::read(&name, &file, &|_, _| {}).await;
            let opened = read
                .map(|read| self.state.call(&Request::Open { extract: read.extract, saved: None }));
            let mut row = Vec::new();
            for question in &questions {
                row.push(match &opened {
                    Ok(opened) => {
                        let request = Request::Cell {
                            document: opened.id,
                            name: name.clone(),
                            question: question.text().into(),
                            selection,
                        };
                        self.state.call(&request).only().await?
                    }
                    Err(error) => Cell::unreadable(&name, question, &format!("{error:#}")),
                });
            }
            self.rows.write().push(row);
        }
        Ok(())
    }

    fn row(self, nth: usize) -> AnyView {
        let cell = |Cell { file, question, status, evidence, places, note, .. }: Cell| {
            let label = format!("Show in {file}: {question}");
            let open = move |_| {
                let blob = self.files.read()[nth].1.clone().into();
                self.state.open(file.clone(), blob, Vec::new(), Some(question.clone()));
            };
            let quotes = evidence
                .into_iter()
                .zip(places)
                .map(|(quote, place)| view! { <p>{quote}" "<small>{place}</small></p> });
            view! {
                <td class:found=status == Status::Found class:failed=status == Status::Unreadable>
                    {quotes.collect_view()}
                    {(status != Status::Found).then(|| view! { <b>{status.to_string()}</b>" " })}
                    <small>{note}</small>
                    <button class="quiet" hidden=status == Status::Unreadable aria-label=label on:click=open>"Show"</button>
                </td>
            }
        };
        let cells = self.rows.read_untracked()[nth].clone();
        let name = cells[0].file.clone();
        view! { <tr><th scope="row">{name}</th>{cells.into_iter().map(cell).collect_view()}</tr> }
            .into_any()
    }
}
