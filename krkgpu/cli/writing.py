"""What the commands that write files for other programs do."""

from pathlib import Path

from krkgpu import export
from krkgpu.data.krk import USUAL_BOARD, krk_text
from krkgpu.errors import InputError
from krkgpu.files import write_text
from krkgpu.model import load_model, load_test_rows
from krkgpu.text import counted, printable


def write_table(out: Path, board: int | None, force: bool) -> None:
    _write_all({out: krk_text(USUAL_BOARD if board is None else board)}, force)


def export_model(folder: Path, out: Path, force: bool) -> None:
    model = load_model(folder)
    x, y = load_test_rows(folder, model)
    texts = {
        out / export.MODEL_FILE: export.model_text(model.expansion),
        out / export.ROWS_FILE: export.rows_text(model.inputs(x), y),
    }
    _write_all(texts, force)
    negative, positive = model.schema.classes.names
    print(printable(f"Label 1 is {positive}, and -1 is {negative}."))


def _write_all(texts: dict[Path, str], force: bool) -> None:
    for path, text in texts.items():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file; use another --out")
        if path.exists() and not force and path.read_bytes() not in (b"", text.encode()):
            raise InputError(
                f"{path} holds something else; use another --out, or --force to replace it"
            )
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, text)
        print(printable(f"Wrote {counted(len(text.splitlines()), 'line')} to {path}"))
