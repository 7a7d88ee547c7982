"""Writes tests/fixtures/documents. Needs pypdf."""

import zipfile
from pathlib import Path

from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, NameObject, NumberObject

FOLDER = Path(__file__).parent.parent / "fixtures/documents"
FI = "\\001"


def column(x, lines, top=700):
    return "".join(f"BT /F1 10 Tf {x} {top - 12 * nth} Td ({line}) Tj ET\n" for nth, line in enumerate(lines))


def margins(page):
    return column(300, [str(page)], 40) + column(72, [f"Harbour rules, page {page}"], 760)


def pdf(name, pages, password=None):
    writer = PdfWriter()
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    ligature = ArrayObject([NumberObject(1), NameObject("/fi")])
    font[NameObject("/Encoding")] = DictionaryObject({NameObject("/Differences"): ligature})
    for content in pages:
        page, stream = writer.add_blank_page(612, 792), DecodedStreamObject()
        stream.set_data(content.encode())
        page.replace_contents(stream)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    if password:
        writer.encrypt(password)
    writer.write(FOLDER / name)


def archive(name, parts):
    with zipfile.ZipFile(FOLDER / name, "w") as file:
        for path, text in parts.items():
            file.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)


PICTURE = "q 400 0 0 300 72 300 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 99> EI Q\n"
# The margins are drawn first, and the second page's right column before its left.
FIRST = margins(1) + "BT /F1 18 Tf 72 724 Td (Mooring) Tj ET\n" + column(72, [
    "Every boat that enters the harbour must re-",
    f"port to the of{FI}ce on the day that it arrives.",
    "The staff there will give it a berth to suit it.",
    "A visiting boat may stay for up to ten nights",
]) + column(320, [
    "without a permit from the harbour master.",
    "Any long-term berth is let by the season, and",
    "a list of those who are waiting for such a long-",
    "term berth hangs in the hall. The fee for each",
])
SECOND = margins(2) + column(320, [
    "Fuel is sold at the north quay until sunset, and",
    "nobody may smoke within ten metres of it.",
]) + column(72, [
    "night is twenty euros, which includes water.",
    "Dogs must be kept on a lead on the pontoons.",
]) + column(72, ["Length"], 600) + column(200, ["Season"], 600) + column(72, ["8 m"], 586) + column(200, ["900"], 586)
pdf("columns.pdf", [FIRST, SECOND, margins(3) + PICTURE])
pdf("scan.pdf", [margins(1) + PICTURE, margins(2) + PICTURE])
BILL = column(72, ["Harbour office"], 760) + column(72, ["Amount due: 20 euros."], 400)
pdf("../bills.pdf", [BILL + column(72, [f"Berth {berth} is let."], 600) for berth in (4, 9)])
pdf("locked.pdf", [FIRST], "secret")

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def clause(depth, content):
    return f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="1"/></w:numPr></w:pPr>{content}</w:p>'


def row(*cells, properties=""):
    return f"<w:tr>{properties}" + "".join(f"<w:tc><w:p>{run(cell)}</w:p></w:tc>" for cell in cells) + "</w:tr>"


def level(depth, form, text):
    return f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'


archive("tracked.docx", {
    "_rels/.rels": '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
    f'<Relationship Id="a" Type="{OFFICE}/officeDocument" Target="word/document.xml"/></Relationships>',
    "word/document.xml": f"<w:document {WORD}><w:body>"
    + f'<w:p><w:pPr><w:pStyle w:val="Kop1"/></w:pPr>{run("Mooring")}</w:p>'
    + clause(0, run("The fee for each night is ") + "<w:del><w:r><w:delText>ninety</w:delText></w:r></w:del>"
             + f"<w:ins>{run('twen')}{run('ty')}</w:ins>" + run(" euros.")
             + '<w:r><w:footnoteReference w:id="7"/></w:r>' + run(" It is paid on arrival."))
    + clause(1, run("Dogs must be kept on a lead.") + f"<w:moveFrom>{run(' Cats too.')}</w:moveFrom>")
    + clause(0, run("Fuel is sold until sunset.") + "<w:r><w:rPr><w:vanish/></w:rPr><w:t>Draft note</w:t></w:r>")
    + f"<w:tbl>{row('Length', 'Season')}{row('6 m', '700', properties='<w:trPr><w:del/></w:trPr>')}{row('8 m', '900')}"
    + "</w:tbl></w:body></w:document>",
    "word/styles.xml": f'<w:styles {WORD}><w:style w:styleId="Kop1"><w:name w:val="heading 1"/></w:style></w:styles>',
    "word/numbering.xml": f'<w:numbering {WORD}><w:abstractNum w:abstractNumId="0">'
    + level(0, "decimal", "%1.") + level(1, "lowerLetter", "%1(%2)")
    + '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>',
    "word/footnotes.xml": f'<w:footnotes {WORD}><w:footnote w:id="7"><w:p>{run("Water is included.")}</w:p>'
    "</w:footnote></w:footnotes>",
})


def chapter(body):
    head = '<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head>'
    return f"{head}<body>{body}</body></html>"


archive("book.epub", {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/list.opf"/></rootfiles></container>',
    "book/list.opf": '<package><manifest><item id="b" href="a.xhtml" media-type="application/xhtml+xml"/>'
    '<item id="a" href="../text/part%20one.xhtml" media-type="application/xhtml+xml"/></manifest>'
    '<spine><itemref idref="a"/><itemref idref="b"/></spine></package>',
    "book/a.xhtml": chapter("<h1>Fuel</h1><p>Fuel is sold until sunset.</p>"),
    "text/part one.xhtml": chapter(
        '<h1>Mooring</h1><p>The fee for each night <span epub:type="pagebreak">12</span>is twenty euros.</p>'
        '<span epub:type="pagebreak"/><ul><li>Dogs must be kept on a lead.</li></ul>'
    ),
})
