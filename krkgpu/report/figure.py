"""What all plots share. They use no pyplot, and so no window and no global state."""

import io
import warnings

from matplotlib.figure import Figure

from krkgpu.report.document import Picture
from krkgpu.text import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers; with dashes, so that
# curves which coincide, as they should, can all be seen.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9")
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_DPI = 110


def line_style(index: int) -> dict[str, str]:
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return printable(text).replace("$", r"\$")


def picture(caption: str, file_name: str, figure: Figure) -> Picture:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png", dpi=_DPI, metadata={"Software": None})
    return Picture(caption, file_name, stream.getvalue())
