import io
import json
import zipfile

import pytest

from interp.base.errors import InputError
from interp.data.documents import Document, Documents, parse_documents, read_documents
from interp.data.readers.document_layouts import WINDOW
from interp.data.sentences import sentences

MILL, FORGE = (
    "Orrel Mill stands by the weir. It opened in 1871.",
    "Tarn Forge makes nails. It has two hammers.",
)


def read(text, name="a.txt", **options):
    return [(one.name, one.text, one.title) for one in parse_documents([(name, text.encode())], **options)]


def test_sentences_end_at_headings_and_items_but_not_at_abbreviations_or_wrapped_lines():
    text = "# Mill\nDr. Orrel built it\nin 1871. It cost $3.50.\n- two wheels\n- one weir\n\n"
    text += "Owner: Ada\nTown: Tarn"
    assert [text[start:end] for start, end in sentences(text)] == [
        "# Mill", "Dr. Orrel built it\nin 1871.", "It cost $3.50.", "- two wheels", "- one weir",
        "Owner: Ada", "Town: Tarn",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("between", "line"),
    [("\n", 2), ("\n\n", 3), ("\r\n \r\n\r\n", 4), ("\n\n---\n\n", 5), ("\n<|endoftext|>\n", 3)],
)
def test_one_file_holds_documents_as_lines_paragraphs_or_blocks(between, line):
    assert read(f"\ufeff{MILL}{between}{FORGE}\n") == [("a.txt:1", MILL, ""), (f"a.txt:{line}", FORGE, "")]


def test_wrapped_lines_are_one_document():
    assert read(text := MILL.replace(" the ", " the\n")) == [("a.txt", text, "")]


@pytest.mark.parametrize(
    "heading", ["## {}\n", "## {} ##\n\n", " = {} = \n\n", "{}\n-----\n", "{}\n", "{}\n\n"]
)
def test_a_heading_is_the_title_and_stays_in_the_text(heading):
    mill, forge = heading.format("Orrel Mill") + MILL, heading.format("Tarn Forge") + FORGE
    found = read(f"{mill}\n\n{forge}")
    assert [one[1:] for one in found] == [(mill.strip(), "Orrel Mill"), (forge.strip(), "Tarn Forge")]


def test_a_section_has_the_headings_above_it_and_code_has_none():
    text = f"---\ntitle: Works\n---\n## Mill\n{MILL}\n```\n## no heading\n```\n\n## Forge\n{FORGE}"
    assert [title for _, _, title in read(text, "a.md")] == ["Works > Mill", "Works > Forge"]


def test_each_of_several_files_is_one_document_unless_told_otherwise(tmp_path):
    (tmp_path / "north").mkdir()
    (tmp_path / "north" / "mill.md").write_text(f"# Orrel Mill\n\n{MILL}\n\nIt grinds rye.\n")
    (tmp_path / "forge.TXT").write_text(FORGE)
    for stray in ("photo.png", ".DS_Store", "empty.txt"):
        (tmp_path / stray).write_bytes(b"")
    found = read_documents(tmp_path, tmp_path / "forge.TXT")
    assert [(one.name, one.title) for one in found] == [("forge.TXT", ""), ("north/mill.md", "Orrel Mill")]
    assert "empty.txt" in found.notes[0] and "photo.png" in found.notes[1]
    by_paragraph = read_documents(tmp_path, split="paragraph")
    assert by_paragraph[2] == Document("north/mill.md:5", "It grinds rye.", "Orrel Mill")


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("faq.txt", "Q: {}\nA: {}\n\n"),
        ("faq.md", "**Q: {}**\n\n**A:** {}\n\n"),
        ("faq.md", "## {}\n\n{}\n\n"),
        ("faq.jsonl", '{{"question": "{}", "answer": "{}"}}\n'),
        (
            "faq.jsonl",
            '{{"messages": [{{"role": "user", "content": "{}"}}, '
            '{{"role": "assistant", "content": "{}"}}]}}\n',
        ),
    ],
)
def test_a_faq_gives_each_question_with_its_reply(name, record):
    pairs = [("What is Orrel Mill?", MILL), ("What does Tarn Forge make?", FORGE)]
    found = parse_documents([(name, "".join(record.format(*pair) for pair in pairs).encode())])
    assert [(one.question, one.text) for one in found] == pairs


def test_records_keep_their_titles():
    text = json.dumps([{"title": "Mill", "text": MILL}, {"title": "Forge", "text": FORGE}])
    assert [one[1:] for one in read(text, "a.json")] == [(MILL, "Mill"), (FORGE, "Forge")]


def test_a_long_document_is_read_in_windows_that_end_with_a_sentence_and_lose_nothing():
    text = " ".join(f"Stone {number} weighs little." for number in range(600))
    found = [own for _, own, _ in read(text)]
    assert len(found) > 2 and all(len(own) <= WINDOW and own.endswith(".") for own in found)
    assert " ".join(found) == text


def test_a_larger_sample_holds_a_smaller_one_and_says_so():
    documents = Documents(Document(str(number), f"Text {number}.") for number in range(50))
    assert set(documents.sample(5)) < set(documents.sample(20)) and set(documents.sample(5)) != set(
        documents.sample(5, 1)
    )
    assert "5 of the 50" in documents.sample(5).notes[0] and documents.sample(5).digest != documents.digest


@pytest.mark.parametrize(
    ("name", "data", "told"),
    [
        ("a.txt", "é".encode("cp1252"), "--encoding"),
        ("a.doc", b"x", "Save a.doc as"),
        ("a.txt", b" \n", "no text"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, data, told):
    with pytest.raises(InputError, match=told):
        parse_documents([(name, data)])


def pdf(text):
    content = f"BT /F1 12 Tf 72 700 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R "
        "/Resources << /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF".encode()


def docx(text):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}">{body}</w:document>')
    return data.getvalue()


@pytest.mark.slow
def test_pdf_word_and_html_give_their_text_and_a_scan_gets_a_message():
    pytest.importorskip("markitdown")
    page = f"<html><script>let a</script><body><h1>Orrel Mill</h1><p>{MILL}</p></body></html>".encode()
    found = parse_documents([("a.pdf", pdf(MILL)), ("b.docx", docx(FORGE)), ("c.html", page)])
    assert [(one.text, one.title) for one in found] == [
        (MILL, ""),
        (FORGE, ""),
        (f"# Orrel Mill\n\n{MILL}", "Orrel Mill"),
    ]
    with pytest.raises(InputError, match="run OCR"):
        parse_documents([("scan.pdf", pdf(""))])
    with pytest.raises(InputError, match=r"cannot be read as a \.docx file"):
        parse_documents([("b.docx", b"no archive")])


def test_a_pages_title_is_its_heading_and_not_what_stands_above_it():
    html = b"<nav>Home | Wards</nav><h1>Betony Ward</h1><p>It has 9 beds.</p><footer>Copyright 2024</footer>"
    found = parse_documents([("a.html", html), ("b.md", b"Home > Wards\n\n# Betony Ward\n\nIt has 9 beds.")])
    assert [one.title for one in found] == ["Betony Ward"] * 2 and "2024" not in found[0].text


@pytest.mark.parametrize("layout", ["## {}\n{}\n\n", "**{}**\n{}\n\n", "Q1: {}\nA1: {}\n\n"])
def test_a_faq_keeps_its_other_prose(layout):
    entries = [("Is it free?", "No."), ("Who made it?", "Ada."), ("Where is it?", "In Tarn.")]
    text = "# Lumo\n\nIt is old.\n\n" + "".join(layout.format(*one) for one in entries)
    found = parse_documents([("faq.md", text.encode())])
    assert [(one.question, one.text) for one in found] == [("", "It is old."), *entries]


def test_an_exam_beside_the_documents_is_not_one_of_them():
    exam = b"fact,question,use,answer,exam_format\nf1,Who?,test,Ada,1\n"
    found = parse_documents([("a.md", b"Tarn is old."), ("exam.csv", exam)])
    assert len(found) == 1 and "is an exam" in found.notes[0]
