"""The commands and their own options."""

from pathlib import Path
from typing import Annotated

import typer

from krkgpu.cli.options import Options, argument, expand_options, option
from krkgpu.version import __version__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Folder = Annotated[Path, argument("A folder that run or bench has written.", "DIR")]


@app.callback(invoke_without_command=True)
def krkgpu(
    context: typer.Context,
    version: Annotated[bool, option("Show the version.", "--version")] = False,
) -> None:
    """RBF-SVM model selection on CPU and GPU, with evidence that the answers agree."""
    if version or context.invoked_subcommand is None:
        print(f"krkgpu {__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
@expand_options
def run(
    options: Options,
    backend: Annotated[
        str, option("A backend's name. Default: auto, the fastest usable one.", metavar="NAME")
    ] = "auto",
) -> int:
    """Search, refit and evaluate on one backend."""
    from krkgpu.cli.searching import search

    return search(options, command="run", backends=[] if backend == "auto" else [backend])


@app.command()
@expand_options
def bench(
    options: Options,
    backends: Annotated[
        str | None, option("In this order. Default: all usable ones, fastest first.", metavar="A,B")
    ] = None,
) -> int:
    """Do the same on several backends, with parity and timing."""
    from krkgpu.cli.parsing import parse_names
    from krkgpu.cli.searching import search

    return search(options, command="bench", backends=parse_names("--backends", backends))


@app.command()
def evaluate(
    folder: Folder,
    data: Annotated[
        Path | None, argument("Labelled rows. Default: the saved ones.", "[DATA]")
    ] = None,
) -> None:
    """Show the metrics of a saved model."""
    from krkgpu.cli.using import evaluate_model

    evaluate_model(folder, data)


@app.command()
def data(
    out: Annotated[Path, option("The file to write.", metavar="FILE")],
    force: Annotated[bool, option("Replace a file that holds something else.", "--force")] = False,
) -> None:
    """Write the KRK table, generated from the rules of chess."""
    from krkgpu.data.krk import krk_text
    from krkgpu.errors import InputError
    from krkgpu.files import write_text

    text = krk_text()
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a plain file; --out needs a file name")
    if out.exists() and not force and out.read_bytes() not in (b"", text.encode()):
        raise InputError(f"{out} holds something else; use another --out, or --force to replace it")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_text(out, text)
    print(f"Wrote {len(text.splitlines()):,} rows to {out}")


@app.command()
def doctor() -> None:
    """List each backend as usable or not, with the reason and the cure."""
    from krkgpu.cli.doctor import examine

    examine(device=0)
