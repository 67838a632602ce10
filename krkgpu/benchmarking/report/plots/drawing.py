"""What all plots share. They use no pyplot, and so leave its global state alone."""

import io
import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.results import Run
from krkgpu.support.arrays import Floats
from krkgpu.support.text import printable

NARROW_WIDTH = 6.4  # In inches. A plot this wide is still readable when a telephone shrinks it.

# These are Okabe and Ito's colours, which stay apart for colour-blind readers. The dashes let
# curves that coincide, as they should, all be seen.
_STYLES = {
    "batch-gpu": {"color": "#009E73", "linestyle": "dashdot"},
    "batch-cpu": {"color": "#0072B2", "linestyle": "solid"},
    "cuml": {"color": "#CC79A7", "linestyle": "dotted"},
    "cuml-f32": {"color": "#56B4E9", "linestyle": "dotted"},
    "intelex": {"color": "#D55E00", "linestyle": "dotted"},
    "sklearn": {"color": "#E69F00", "linestyle": "dashed"},
}
_PLUG_IN_COLOURS = ("#6A3D9A", "#000000", "#7F7F7F", "#8C6D31", "#B8A800")
_DPI = 110
_BRIGHTNESS = (0.3, 0.6, 0.1)  # What red, green and blue each add to it, for the eye.
_VALUE_POINTS = 8.5
_DIGIT_WIDTH = 0.66  # As a share of the font's size, with a little space.
_COLOUR_BAR_SHARE = 0.2  # Of the axes' width, which they give up after the values are written.


def styles_of(runs: Iterable[Run]) -> dict[str, dict[str, Any]]:
    """Return the backends in their order, each with the look that it has in every plot."""
    plug_in_colours = itertools.cycle(_PLUG_IN_COLOURS)
    return {
        name: _STYLES.get(name) or {"color": next(plug_in_colours), "linestyle": "dashdot"}
        for name in dict.fromkeys(run.backend for run in runs)
    }


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return printable(text).replace("$", r"\$")


def shortened(name: str, length: int) -> str:
    """Return a user's text as a label of at most `length` characters."""
    if len(name) > length:
        name = name[: length - 1] + "\u2026"
    return literal(name)


def tick_places(count: int, most: int) -> range:
    """Choose at most `most` evenly spaced places of `count`, to have a tick each."""
    return range(0, count, 1 + (count - 1) // most)


def write_values(axes: Any, image: Any, values: Floats, write: Callable[[float], str]) -> None:
    """Write each value but NaN on its square of an image, in black or white, whichever shows."""
    brightness = image.to_rgba(image.get_array())[..., :3] @ _BRIGHTNESS
    squares = np.argwhere(~np.isnan(values))
    texts = [write(values[row, column]) for row, column in squares]
    size = _size_that_fits(axes, values.shape[1], max(map(len, texts), default=1))
    for (row, column), text in zip(squares, texts, strict=True):
        axes.text(
            column,
            row,
            text,
            color="black" if brightness[row, column] > 0.5 else "white",
            fontsize=size,
            ha="center",
            va="center_baseline",
            in_layout=False,
        )


def _size_that_fits(axes: Any, columns: int, letters: int) -> float:
    """Return the usual size of a value in points, or less if neighbours would touch."""
    points_across = 72 * axes.get_position().width * axes.figure.get_figwidth()
    square = (1 - _COLOUR_BAR_SHARE) * points_across / columns
    return float(min(_VALUE_POINTS, square / (_DIGIT_WIDTH * letters)))


def picture(caption: str, file_name: str, figure: Figure) -> Picture:
    """Return a figure as a PNG, whose bytes do not name the version of Matplotlib."""
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png", dpi=_DPI, metadata={"Software": None})
    return Picture(caption, file_name, stream.getvalue())
