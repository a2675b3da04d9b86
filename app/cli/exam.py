"""The `exam` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli.options import Device, Encoding, Json, MaxMemory, Precision, Quantize, WorkspaceOption, limits
from app.cli.output import say, show, watched
from interp.base.errors import InputError, counted

commands = typer.Typer()

SplitBy = Annotated[
    Literal["auto", "file", "section", "paragraph", "line"],
    typer.Option(help="What one document of a text file is. By default the file's layout decides."),
]
WriterName = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="The model that writes the questions: a Hugging Face name, a folder, or MODEL@URL for an "
        "OpenAI-compatible API, which is then sent the documents. By default a model on this machine.",
    ),
]


@commands.command()
def exam(
    documents: Annotated[
        list[Path],
        typer.Argument(help="Files and folders: text, Markdown, PDF, docx, HTML or training records."),
    ],
    base: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="The model before fine-tuning. Facts that it answers are marked as known."
        ),
    ] = None,
    writer: WriterName = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A CSV file to write. Corrections that you made to it are kept."),
    ] = None,
    most: Annotated[int, typer.Option(min=1, help="The most facts. A larger corpus is sampled.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="For sampling a large corpus.")] = 0,
    split_by: SplitBy = "auto",
    encoding: Encoding = "utf-8",
    device: Device = None,
    max_memory: MaxMemory = None,
    dtype: Precision = "float32",
    quantize: Quantize = None,
    as_json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Find the facts in documents, and write questions for each."""
    import interp
    from interp.data.documents import read_documents
    from interp.documents import kept
    from interp.documents.exam import read_exam
    from interp.documents.writing import write_exam
    from interp.store.checkpoints import find

    if output and (output.suffix.lower() != ".csv" or output.is_dir()):
        raise InputError(f"An exam is a CSV file, and {output} is not. Give a name such as exam.csv.")
    try:
        corrected = read_exam(output) if output and output.expanduser().exists() else None
    except InputError as error:
        raise InputError(f"{output} exists, and is left as it is. {error}") from error
    held: dict[str, Any] = {"device": device, "dtype": dtype, "quantize": quantize}
    held |= {"max_memory": limits(max_memory, device)}
    read = read_documents(*documents, encoding=encoding, split=split_by)
    for note in read.notes:
        say(note)
    fingerprint = find(base).fingerprint if base else None
    options: dict[str, Any] = {"writer": writer, "most": most, "seed": seed}
    if not kept.exam_file(read, fingerprint, **options).is_file():
        say(f"Writing an exam on {counted(len(read), 'document')}. If you stop it, it resumes the next time.")
        with watched("Writing the exam"):
            write_exam(read, interp.load(base, **held) if base else None, device=device, **options)
    written = kept.kept_exam(read, fingerprint, corrected=corrected, copy=output, **options)
    assert written is not None
    if output:
        kept.export(written, output)
    if as_json or not output:
        show(written.to_frame().to_dict("records"), as_json, hidden=("sentence", "source"))
    for note in written.notes:
        say(note)
    known = f", of which {base} already knows {sum(fact.known for fact in written):,}" if base else ""
    place = output or kept.exam_file(read, fingerprint, **options)
    say(f"The exam has {counted(len(written), 'fact')}{known}. You can correct it in {place}.")
