"""Drawing and saving figures, and those of a study. Importing this loads matplotlib."""

import io
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from robot_arena.sheets.tables import TableError

SUFFIXES = (".png", ".svg", ".pdf")
_MEASURES = {"r": "Pearson's r (higher is better)", "mmrv": "MMRV (lower is better)"}
_RENDERING = threading.Lock()
"""matplotlib's settings and fonts are shared by all threads."""


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot, and can draw East Asian names."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            if not text.get_text().isascii() and _fallback_font() not in text.get_fontfamily():
                text.set_fontfamily([*text.get_fontfamily(), _fallback_font()])
        super().draw(renderer)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return render(self, "png"), {"width": round(100 * self.get_figwidth())}


@cache
def _fallback_font() -> str:
    """matplotlib's own font has no Chinese, Japanese or Korean."""
    from noto_cjk_sans_otc import FONT_PATH

    fontManager.addfont(str(FONT_PATH))
    return "Noto Sans CJK SC"


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise TableError(f"A plot's file name must end in one of {', '.join(SUFFIXES)}.")


def plot_curves(results: Sequence[Mapping[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    sizes = sorted({line["comparisons"] for line in results})
    for axes, (measure, meaning) in zip(figure.subplots(1, 2), _MEASURES.items(), strict=True):
        for method in dict.fromkeys(line["method"] for line in results):
            own = [line for line in results if line["method"] == method]
            values, errors = ([line[key] for line in own] for key in (measure, f"{measure}_error"))
            axes.errorbar(sizes, values, errors, marker=".", label=method)
        axes.set(xscale="log", xlabel="Comparisons", ylabel=meaning)
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
    figure.axes[0].legend()
    figure.suptitle("Agreement with the oracle, with standard errors")
    save(figure, path)


def plot_methods(results: Sequence[Mapping[str, Any]], title: str, path: Path) -> None:
    """One panel for each measure in `results`, with a point for each method."""
    known = _MEASURES | {"log_loss": "Log loss (lower is better)"}
    measures = [measure for measure in known if measure in results[0]]
    figure = Figure(figsize=(5 * len(measures), 3), layout="constrained")
    panels = figure.subplots(1, len(measures), squeeze=False)[0]
    for axes, measure in zip(panels, measures, strict=True):
        axes.errorbar(
            [line[measure] for line in results],
            [line["method"] for line in results],
            xerr=[line.get(f"{measure}_error", 0) for line in results],
            fmt="o",
        )
        axes.set_xlabel(known[measure])
        axes.invert_yaxis()
        axes.grid(axis="y", color="0.9")
    figure.suptitle(title)
    save(figure, path)


def label(name: str, longest: int = 50) -> str:
    """A user's text, cut to fit an axis."""
    printable = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in name)
    half = (longest - 3) // 2  # checkpoints' names often differ only at the end
    return f"{printable[:half]}...{printable[-half:]}" if len(printable) > longest else printable


def render(figure: Figure, kind: str) -> bytes:
    """The figure as `png`, `svg` or `pdf`."""
    content = io.BytesIO()
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with warnings.catch_warnings(), _RENDERING, rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # drawn as a box
        figure.savefig(content, format=kind, dpi=200 if figure.get_figheight() < 40 else 75)
    return content.getvalue()


def save(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Write the figure to `path`, if there is one, and return it."""
    if path is not None:
        check_picture_path(file := Path(path))
        file.write_bytes(render(figure, file.suffix[1:].lower()))
    return figure
