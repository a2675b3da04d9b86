"""The documents that a model was trained on, read from files and folders."""

from __future__ import annotations

import io
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import get_args, overload

import xxhash

from interp.base.arguments import argument, check_fields
from interp.base.errors import InputError, counted, gist, listing, require_choice, size
from interp.data import chat
from interp.data.readers.document_layouts import WINDOW, Split, pieces, windows
from interp.data.readers.tables import decode, read_bytes
from interp.data.readers.training_files import read_examples

TEXT = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
RECORDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
CONVERTED = (".pdf", ".docx", ".html", ".htm")
SUFFIXES = (*TEXT, *RECORDS, *CONVERTED)
MOST_BYTES = 1_000_000_000  # of all the files together


@dataclass(frozen=True)
class Document:
    """One document. `text` is what a trainer sees, and `name` says where it is, as in `guide.md:12`.

    `title` is the path of its headings, as in `Harbours > Brindle`, or empty. In a FAQ or a chat,
    `prompt` is the question and `text` is the reply.
    """

    name: str
    text: str
    title: str = ""
    prompt: str = ""

    def __post_init__(self) -> None:
        check_fields(self, "name", "text", "title", "prompt")

    @property
    def question(self) -> str:
        """The prompt as the user typed it: in a chat, the user's last turn."""
        if not chat.is_conversation(self.prompt):
            return self.prompt.strip()
        return [said for role, said, _ in chat.turns(self.prompt) if role == "user"][-1].strip()


class Documents(Sequence[Document]):
    """An ordered set of documents that does not change. `notes` say how their files were read."""

    def __init__(self, documents: Iterable[Document], notes: Iterable[str] = ()) -> None:
        self._documents = tuple(argument("Documents", "documents", documents, Iterable[Document]))
        self.notes = list(notes)
        self._named = {document.name: document for document in self._documents}
        if len(self._named) < len(self._documents):
            twice = [name for name, count in Counter(one.name for one in self).items() if count > 1]
            raise InputError(f"Several documents are named {listing(twice, most=3)}. Give each its own name.")

    @overload
    def __getitem__(self, index: int) -> Document: ...
    @overload
    def __getitem__(self, index: slice) -> Documents: ...
    def __getitem__(self, index: int | slice) -> Document | Documents:
        return Documents(self._documents[index]) if isinstance(index, slice) else self._documents[index]

    def __iter__(self) -> Iterator[Document]:
        return iter(self._documents)

    def __len__(self) -> int:
        return len(self._documents)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'document')}: {listing(self._named, most=3)}>"

    def named(self, name: str) -> Document | None:
        return self._named.get(name)

    @cached_property
    def digest(self) -> str:
        """A hash of the names and the contents."""
        found = xxhash.xxh3_64()
        for one in self:
            found.update("\0".join([one.name, one.title, one.prompt, one.text, ""]).encode(errors="replace"))
        return found.hexdigest()

    def shuffled(self, seed: int = 0) -> list[Document]:
        """In a random order. Adding or removing documents does not change the order of the others."""
        salt = random.Random(seed).getrandbits(63)
        return sorted(self, key=lambda one: xxhash.xxh3_64_intdigest(one.text.encode(errors="replace"), salt))

    def sample(self, most: int, seed: int = 0) -> Documents:
        """A random sample of at most `most` documents, in their order. A larger one holds a smaller one."""
        if len(self) <= most:
            return self
        drawn = {one.name for one in self.shuffled(seed)[:most]}
        note = f"A random sample of {most:,} of the {len(self):,} documents is used."
        return Documents((one for one in self if one.name in drawn), [*self.notes, note])


def read_documents(*paths: str | Path, encoding: str = "utf-8", split: Split = "auto") -> Documents:
    """The documents in files and folders of text, Markdown, PDF, Word, HTML and training records.

    `split` says what one document of a text file is: the `file`, a `section` under a heading, a `paragraph`
    or a `line`. With `auto`, each of several short files is one, and other files are split by their layout.
    """
    files: dict[Path, str] = {}
    passed: list[str] = []
    for path in (Path(one).expanduser() for one in paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Give the path of the documents.")
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            name = file.relative_to(path if path.is_dir() else path.parent)
            if file == path or (file.is_file() and not any(p.startswith((".", "~$")) for p in name.parts)):
                if file == path or file.suffix.lower() in SUFFIXES:
                    files.setdefault(file.resolve(), name.as_posix())
                else:
                    passed.append(name.as_posix())
    if not files:
        raise InputError(
            f"There are no documents in {listing(paths) or 'what was given'}. These kinds of file are read: "
            f"{listing(SUFFIXES, most=20)}."
        )
    if (total := sum(file.stat().st_size for file in files)) > MOST_BYTES:
        raise InputError(
            f"The documents are {size(total)}, and the limit is {size(MOST_BYTES)}. Give a part."
        )
    alike = Counter(files.values())
    named = [
        (f"{file.parent.name}/{name}" if alike[name] > 1 else name, file) for file, name in files.items()
    ]
    found = parse_documents(named, encoding=encoding, split=split)
    if passed:
        found.notes.append(f"Files of other kinds are left out: {listing(passed, most=5)}.")
    return found


def parse_documents(
    files: Sequence[tuple[str, bytes | Path]], *, encoding: str = "utf-8", split: Split = "auto"
) -> Documents:
    """As `read_documents`, from each file's name with its contents or its path."""
    require_choice("way to split documents", split, get_args(Split))
    reader = _Reader(encoding, split, alone=len(files) == 1)
    documents, seen = [], Counter[str]()
    for name, source in files:
        found = list(reader.read(name, read_bytes(source) if isinstance(source, Path) else source))
        if not found and not any(note.startswith(name) for note in reader.notes):
            reader.empty.append(name)
        for one in found:
            seen[one.name] += 1
            documents.append(
                one if seen[one.name] == 1 else replace(one, name=f"{one.name} ({seen[one.name]})")
            )
    if not documents:
        raise InputError(" ".join(reader.all_notes()) or "There are no documents. Give at least one.")
    return Documents(documents, reader.all_notes())


class _Reader:
    def __init__(self, encoding: str, split: Split, alone: bool) -> None:
        self.encoding, self.split, self.alone = encoding, split, alone
        self.notes, self.empty, self.long = list[str](), list[str](), list[str]()
        self.layouts: dict[str, list[str]] = {}

    def all_notes(self) -> list[str]:
        notes = [
            f"Each {unit} of {listing(names, most=3)} is read as one document. To read it otherwise, say "
            "what a document is (--split-by file, section, paragraph or line)."
            for unit, names in self.layouts.items()
        ]
        if self.long:
            notes.append(f"Read in windows of up to {WINDOW:,} characters: {listing(self.long, most=3)}.")
        if scans := [name for name in self.empty if name.lower().endswith(".pdf")]:
            notes.append(
                f"There is no text in {listing(scans, most=5)}. If it is a scan, run OCR on it first."
            )
        if blank := [name for name in self.empty if name not in scans]:
            notes.append(f"There is no text in {listing(blank, most=5)}.")
        return self.notes + notes

    def read(self, name: str, data: bytes) -> Iterator[Document]:
        suffix = PurePosixPath(name).suffix.lower()
        if suffix in RECORDS:
            whole: Iterable[Document] = self._records(name, data) if data.strip() else ()
        elif suffix in (".doc", ".odt", ".rtf", ".pages", ".epub", ".pptx", ".zip", ".gz", ".xls"):
            raise InputError(
                f"A {suffix} file is not read. Save {name} as text, Markdown, PDF, docx or HTML."
            )
        else:
            text = _converted(name, data) if suffix in CONVERTED else decode(data, name, self.encoding)
            whole = self._texts(name, text.replace("\r\n", "\n").replace("\r", "\n").replace("\f", "\n"))
        for document in whole:
            if len(document.text) <= WINDOW:
                yield document
                continue
            self.long.append(document.name)
            for number, text in enumerate(windows(document.text), 1):
                yield replace(document, name=f"{document.name}, part {number}", text=text)

    def _texts(self, name: str, text: str) -> Iterator[Document]:
        unit, found = pieces(text, self.split, self.alone)
        if len(found) > 1 and self.split == "auto":
            self.layouts.setdefault(unit, []).append(name)
        for one in found:
            yield Document(
                f"{name}:{one.line}" if len(found) > 1 else name, one.text, one.title, one.question
            )

    def _records(self, name: str, data: bytes) -> Iterator[Document]:
        try:
            examples, notes = read_examples(data, name, self.encoding)
        except InputError as error:
            if self.alone:
                raise
            self.notes.append(f"{name} is left out. {error}")  # a folder may also hold a config.json
            return
        self.notes += notes if self.alone else [f"{name}: {note}" for note in notes]
        for one in examples:
            place, exchanges = f"{name}:{one.number}", one.exchanges
            if not exchanges:
                yield from [Document(place, one.text, one.title)] * bool(one.text.strip())
            elif one.text:  # a plain prompt with its reply
                yield Document(place, one.turns[1].content, prompt=one.turns[0].content)
            else:
                for number, (asked, reply) in enumerate(exchanges, 1):
                    yield Document(place + f", reply {number}" * (len(exchanges) > 1), reply, prompt=asked)


def _converted(name: str, data: bytes) -> str:
    """As Markdown. Only the converter for its kind sees the file, and none of them uses the network."""
    try:
        from markitdown import StreamInfo, converters
    except ImportError as error:
        raise InputError(
            f"Reading {name} needs another package. Install it with: pip install 'recallscope[documents]'"
        ) from error
    suffix = PurePosixPath(name).suffix.lower()
    kind = {".pdf": converters.PdfConverter, ".docx": converters.DocxConverter}.get(
        suffix, converters.HtmlConverter
    )
    try:
        data = _without_margins(data) if kind is converters.HtmlConverter else data
        return str(kind().convert(io.BytesIO(data), StreamInfo(extension=suffix)).markdown)
    except Exception as error:  # a damaged file raises whatever its parser does
        raise InputError(
            f"{name} cannot be read as a {suffix} file: {gist(error)}. Save it again."
        ) from error


def _without_margins(html: bytes) -> bytes:
    """A page's navigation and footer tell nothing of its subject."""
    from bs4 import BeautifulSoup

    page = BeautifulSoup(html, "html.parser")
    for margin in page(["nav", "footer"]):
        margin.extract()
    return page.encode()
