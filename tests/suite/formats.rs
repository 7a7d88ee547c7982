//! Files of each format, and folders of them. `tests/reference/documents.py` writes the fixtures.

use std::io::{Cursor, Write};

use h2s_core::document::{Document, Kind};
use h2s_core::formats::pdf::Pdf;
use h2s_core::formats::{self, Inline, inline_styles};
use h2s_core::highlight::{Evidence, Index, Selection};
use h2s_core::render::Place;
use h2s_tests::program::{Workplace, h2s, run};
use lopdf::dictionary;
use serde_json::json;

use crate::common::{PIPELINE, SMALL_MODEL, ask, fixture, random_text};

const FEE: &str = "What does a night cost?";
const TABLE: &str = "| Length | Season |\n| 8 m | 900 |";

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(&format!("documents/{name}"))).unwrap()
}

fn read(name: &str, bytes: impl Into<Vec<u8>>) -> h2s_core::Result<Document> {
    Document::from_extract(formats::read(name, bytes.into().into())?)
}

fn open(name: &str) -> Document {
    read(name, bytes(name)).unwrap()
}

fn zip(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in parts {
        archive.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn docx(body: &str) -> Vec<u8> {
    let relations = br#"<r><Relationship Type="x/officeDocument" Target="main.xml"/></r>"#;
    zip(&[
        ("_rels/.rels", relations),
        ("main.xml", format!("<d><body>{body}</body></d>").as_bytes()),
    ])
}

/// Its one stream is compressed twice, and unpacks to just past the limit.
fn inflating_pdf() -> Vec<u8> {
    let pack = |bytes| {
        let mut stream = lopdf::Stream::new(lopdf::Dictionary::new(), bytes);
        stream.compress().unwrap();
        stream.content
    };
    let mut pdf = lopdf::Document::load_mem(&bytes("scan.pdf")).unwrap();
    let filters = dictionary! { "Filter" => vec!["FlateDecode".into(), "FlateDecode".into()] };
    pdf.add_object(lopdf::Stream::new(
        filters,
        pack(pack(vec![0; h2s_core::limits::FILE_BYTES + 1])),
    ));
    let mut bytes = Vec::new();
    pdf.save_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_pdf_reads_in_order_across_columns_and_pages() {
    let document = open("columns.pdf");
    let sentences = Vec::from_iter(document.sentences().iter().map(|one| document.slice(one.span)));
    assert_eq!(
        sentences[..7],
        [
            "Mooring",
            "Every boat that enters the harbour must report to the office on the day that it arrives.",
            "The staff there will give it a berth to suit it.",
            "A visiting boat may stay for up to ten nights without a permit from the harbour master.",
            "Any long-term berth is let by the season, and a list of those who are waiting for such a long-term berth hangs in the hall.",
            "The fee for each night is twenty euros, which includes water.",
            "Dogs must be kept on a lead on the pontoons.",
        ]
    );
    assert!(document.text().contains(TABLE) && document.text().ends_with("ten metres of it."));
    assert!(!document.text().contains("Harbour rules"));
    let place = |nth: usize| Place::of(&document, document.sentences()[nth].span).label();
    assert_eq!([place(5), place(6)], ["page 1, Mooring", "page 2, Mooring"]);
    assert_eq!((document.sentences()[0].kind, document.unread_pages()), (Kind::Heading, &[3][..]));
}

#[test]
fn what_repeats_is_dropped_only_from_the_margins() {
    let document = read("", std::fs::read(fixture("bills.pdf")).unwrap()).unwrap();
    let count = |text| document.text().matches(text).count();
    assert_eq!([count("Harbour office"), count("Amount due: 20 euros.")], [1, 2]);
}

#[test]
fn highlights_become_annotations_on_their_words() {
    let original = bytes("columns.pdf");
    let pdf = Pdf::open(original.clone().into()).unwrap();
    let (extract, words) = pdf.read().unwrap();
    let span = Document::from_extract(extract).unwrap().sentences()[5].span;
    let annotated =
        pdf.annotated(&words, &[Evidence { span, score: 1.0 }], "Wie viel (€)?").unwrap();
    assert!(annotated.starts_with(&original));
    let parsed = lopdf::Document::load_mem(&annotated).unwrap();
    let of_page = |page| parsed.get_page_annotations(parsed.get_pages()[&page]).unwrap();
    assert_eq!([1, 2, 3].map(|page| of_page(page).len()), [1, 1, 0]);
    // The sentence ends on the second page's first line, which stands at (72, 700).
    let annotation = of_page(2)[0];
    assert_eq!(annotation.get(b"Subtype").unwrap().as_name().unwrap(), b"Highlight");
    assert_eq!(
        lopdf::decode_text_string(annotation.get(b"Contents").unwrap()).unwrap(),
        "Wie viel (€)?"
    );
    let corners = annotation.get(b"QuadPoints").unwrap().as_array().unwrap();
    let corners =
        Vec::from_iter(corners.iter().map(|value| value.as_float().unwrap().round() as i32));
    assert_eq!((corners.len(), corners[0], corners[4]), (8, 72, 72));
    assert!(
        (707..=710).contains(&corners[1]) && (696..700).contains(&corners[5]) && corners[2] > 250,
        "{corners:?}"
    );
    assert_eq!(read("", annotated).unwrap().text(), open("columns.pdf").text());
}

#[test]
fn word_files_have_their_changes_accepted_and_their_notes_and_numbers() {
    let expected = "# Mooring\n\n1. The fee for each night is twenty euros.¹ It is paid on arrival.\n\n¹ Water is included.\
        \n\n  1(a) Dogs must be kept on a lead.\n2. Fuel is sold until sunset.\n\n";
    let document = open("tracked.docx");
    assert_eq!(document.text(), format!("{expected}{TABLE}"));
    assert_eq!(document.slice(document.sentences()[2].span), "It is paid on arrival.");
}

#[test]
fn a_page_loses_its_navigation_and_a_book_follows_its_spine() {
    let expected = "# Mooring\n\nThe fee for each night is twenty euros. A berth has 30 m².\n\n\
        Write <img src=x onerror=alert(1)> on the form.\n\n3. Dogs must be kept on a lead.\n  - Cats too.\n\n";
    assert_eq!(open("page.html").text(), format!("{expected}{TABLE}\n\nradio\n  channel 12"));
    assert_eq!(read("", bytes("page.html")).unwrap().text(), open("page.html").text());
    assert_eq!(read("old.htm", b"<meta charset=windows-1252>Caf\xe9.").unwrap().text(), "Café.");
    assert_eq!(
        open("book.epub").text(),
        "# Mooring\n\nThe fee for each night is twenty euros.\n\n- Dogs must be kept on a lead.\n\n# Fuel\n\nFuel is sold until sunset."
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named_for_what_it_is() {
    let mut bomb = docx("<p><t>Hello.</t></p>");
    let directory = bomb.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[directory + 24..][..4].copy_from_slice(&(1u32 << 30).to_le_bytes());
    let locks = br#"<e><CipherReference URI="a.xhtml"/></e>"#;
    let package = br#"<p><item id="a" href="a.xhtml" media-type="html"/><itemref idref="a"/></p>"#;
    let book = [
        ("META-INF/container.xml", &br#"<rootfile full-path="p"/>"#[..]),
        ("p", package),
        ("META-INF/encryption.xml", locks),
    ];
    for (name, bytes, cause) in [
        ("a.pdf", bytes("scan.pdf"), "probably a scan"),
        ("a.pdf", bytes("locked.pdf"), "encrypted"),
        ("a.pdf", bytes("columns.pdf")[..40].into(), "damaged"),
        ("a.pdf", b"Not found".into(), "damaged"),
        ("a.pdf", Vec::new(), "empty"),
        ("a.docx", bytes("tracked.docx")[..900].into(), "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1".into(), "old Office format, or is encrypted"),
        ("a.docx", bomb, "unpacks to more"),
        ("a.docx", docx(&["<p>".repeat(100_000), "</p>".repeat(100_000)].concat()), "damaged"),
        ("a.html", "<div>".repeat(100_000).into(), "nested too deeply"),
        ("a.pdf", inflating_pdf(), "unpacks to more"),
        ("a.zip", zip(&[("a.txt", b"Hello.")]), "neither DOCX nor EPUB"),
        ("a.epub", zip(&book), "encrypted"),
        ("a.html", b"<nav>Home</nav>".into(), "empty"),
    ] {
        let error = read(name, bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{name}, {cause}: {error}");
    }
}

#[test]
fn damaged_and_odd_files_never_panic() {
    let mut rng = fastrand::Rng::with_seed(6);
    let check = |document: Document| {
        let spans = Vec::from_iter(document.sentences().iter().map(|one| one.span));
        assert!(spans.is_sorted_by(|a, b| a.end() <= b.start()));
        assert!(spans.iter().all(|&span| !document.slice(span).trim().is_empty()));
    };
    for name in ["columns.pdf", "page.html"] {
        for _ in 0..300 {
            let mut bytes = bytes(name);
            for _ in 0..rng.usize(1..12) {
                let [at, from] = [(); 2].map(|()| rng.usize(..bytes.len()));
                bytes[at] = bytes[from];
            }
            read(name, bytes).into_iter().for_each(check);
        }
    }
    for _ in 0..500 {
        let text = random_text(&mut rng, 40);
        read("a.html", format!("<li>{text}<pre>{text}</pre><table><td>{text}<td>"))
            .into_iter()
            .for_each(check);
        let styles = inline_styles(&text);
        assert!(styles.is_sorted_by(|a, b| a.0.end() <= b.0.start()));
        assert!(styles.iter().all(|(span, _)| text.get(span.range()).is_some()));
    }
}

#[test]
fn markdown_marks_are_found_without_changing_the_text() {
    let text = "A **bold [link](http://x)**, `code` and 2 * 3.";
    let styles = inline_styles(text);
    let of = |wanted| {
        String::from_iter(
            styles
                .iter()
                .filter(|(_, style)| *style == wanted)
                .map(|(span, _)| &text[span.range()]),
        )
    };
    assert_eq!(
        [Inline::Markup, Inline::Strong, Inline::Code].map(of),
        ["**[](http://x)**``", "bold link", "code"]
    );
}

#[test]
fn results_carry_pages_and_headings_and_point_into_the_extracted_text() {
    let path = fixture("documents/columns.pdf");
    let result =
        &run(&mut h2s(&["highlight", "-", "-q", FEE, "--format", "json"]), bytes("columns.pdf"))
            .json()[0];
    let span = &result["spans"][0];
    assert_eq!(
        (&span["page"], &span["heading"], &result["unread_pages"]),
        (&json!(1), &json!("Mooring"), &json!([3]))
    );
    assert!(result["notices"][0].as_str().unwrap().starts_with("Page 3 had no text"));
    let text = run(&mut h2s(&["extract", &path]), "").output();
    let [start, end] = ["start", "end"].map(|field| span[field].as_u64().unwrap() as usize);
    assert_eq!(text[start..end], span["text"]);
    let notes = run(
        &mut h2s(&["highlight", &path, "-q", "*Fee* for a night?", "--format", "markdown"]),
        "",
    )
    .output();
    assert!(
        notes.starts_with("# \\*Fee\\* for") && notes.contains("columns.pdf, page 1, Mooring"),
        "{notes}"
    );
    let annotated =
        h2s(&["highlight", &path, "-q", FEE, "--format", "pdf"]).output().unwrap().stdout;
    assert!(annotated.windows(10).any(|bytes| bytes == b"/Highlight"));
}

#[test]
fn a_folder_gives_a_safe_row_for_every_file_and_question() {
    let place = Workplace::default();
    std::fs::create_dir_all(place.path("in/sub")).unwrap();
    std::fs::write(place.path("in/sub/scan.pdf"), bytes("scan.pdf")).unwrap();
    place.write("in/=cmd.txt", "@home the fee for each night is twenty euros.");
    place.write("in/.DS_Store", "\0");
    place.write("list", &format!("\u{feff}{FEE}\r\n\r\n+Who won the 1998 World Cup?\r\n"));
    let csv = run(&mut place.h2s("highlight in --questions list"), "").output();
    let rows = Vec::from_iter(
        csv.lines().skip(1).map(|row| Vec::from_iter(row.trim_matches('"').split("\",\""))),
    );
    let scan = format!("sub{}scan.pdf", std::path::MAIN_SEPARATOR);
    let cup = "'+Who won the 1998 World Cup?";
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| [
            row[0],
            row[1],
            row[2].trim_end_matches(['"', ','])
        ])),
        [
            ["'=cmd.txt", FEE, "found"],
            ["'=cmd.txt", cup, "not found"],
            [&scan, FEE, "unreadable"],
            [&scan, cup, "unreadable"]
        ]
    );
    assert!(rows[0][4].starts_with("'@home") && rows[2][6].contains("scan"), "{csv}");
    run(&mut place.h2s("highlight missing --questions list"), "").assert_refused("missing");
}

#[test]
fn saved_embeddings_are_taken_only_where_they_belong() {
    let mut index = Index::new(open("columns.pdf"));
    assert_eq!(PIPELINE.save(&mut index, "maker"), None);
    let found = ask(&PIPELINE, &mut index, FEE, Selection::default());
    assert!(!found.runners_up.is_empty() && !PIPELINE.heat(&mut index).unwrap().is_empty());
    let saved = PIPELINE.save(&mut index, "maker").unwrap();
    let mut again = Index::new(open("columns.pdf"));
    assert_eq!(PIPELINE.restore(&mut again, "another", &saved), None);
    assert_eq!(PIPELINE.restore(&mut again, "maker", &saved[..saved.len() - 1]), None);
    assert_eq!(PIPELINE.restore(&mut Index::new(open("book.epub")), "maker", &saved), None);
    PIPELINE.restore(&mut again, "maker", &saved).unwrap();
    assert_eq!(PIPELINE.save(&mut again, "maker").as_ref(), Some(&saved));
    assert_eq!(ask(&PIPELINE, &mut again, FEE, Selection::default()), found);
}

#[test]
fn a_packed_decoder_answers_with_no_network_as_it_did_before() {
    let place = Workplace::default();
    place.write("fee.txt", "The fee for each night is twenty euros. Dogs are welcome.");
    run(&mut place.h2s(&format!("pack --out packs --decoder {SMALL_MODEL}")), "").output();
    let ask = |options: &str| {
        place.h2s(&format!("ask fee.txt -q Fee? --device cpu --max-tokens 80 {options}"))
    };
    let offline = run(
        ask("--packs packs")
            .env("HF_HOME", place.path("none"))
            .env("HF_ENDPOINT", h2s_tests::mock::serve(|_| Vec::new())),
        "",
    );
    assert_eq!(offline.output(), run(&mut ask(&format!("--model {SMALL_MODEL}")), "").output());
}

#[test]
fn the_rust_example_reads_a_file() {
    let example = std::path::Path::new(h2s(&[]).get_program()).with_file_name("examples/highlight");
    let printed =
        run(std::process::Command::new(example).args([&fixture("documents/book.epub"), FEE]), "")
            .output();
    assert_eq!(printed, "The fee for each night is twenty euros. (Mooring)\n");
}
