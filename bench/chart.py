"""Draws the ratios that compare.py saved as a bar chart in SVG, with a panel for each model."""

import argparse
import math
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import median
from typing import Any

from compare import MAIN_MODELS, ROWS
from files import read_json
from results import LLAMA_CPP, OPENVINO

# Mid tones, which show on white and on black: the page's theme need not be the system's.
INK = "#7b838d"
COLOURS = {LLAMA_CPP: "#3b8eea", OPENVINO: "#27a57a"}
LOSS = "#e5534b"
# In pixels.
LABEL_WIDTH, PANEL_WIDTH, PANEL_GAP, VALUE_WIDTH = 260, 310, 14, 48
TOP, BAR_PITCH, BAR_HEIGHT, ROW_GAP = 88, 17, 13, 10
TICKS = [0.125, 0.25, 0.5, 0.7, 1, 1.5, 2, 3, 4, 6, 8, 16]

# A row's title, then the pairs' ratios by peer and by model.
Rows = dict[str, dict[str, dict[str, list[float]]]]


@dataclass
class Axis:
    """Logarithmic, so that half the speed is as long a bar as twice the speed."""

    left: float
    low: float
    high: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return self.left + VALUE_WIDTH * (self.low < 1) + share * self.width()

    def width(self) -> float:
        return PANEL_WIDTH - VALUE_WIDTH * (1 + (self.low < 1))


def collect(results: dict[str, Any], models: list[str]) -> Rows:
    found = [
        (row, peer, model, results[model][row][peer])
        for peer in COLOURS
        for model in models
        for row in results[model]
        if peer in results[model][row]
    ]
    found.sort(key=lambda item: (item[3]["isa"] or "", ROWS.index(item[0].split()[0])))
    rows: Rows = {}
    for _, peer, model, entry in found:
        title = entry["title"] + (f", {entry['isa']}" if entry["isa"] else "")
        rows.setdefault(title, {}).setdefault(peer, {})[model] = entry["ratios"]
    return rows


def tag(name: str, content: str = "", **attributes: float | str) -> str:
    pairs = (
        f'{key.replace("_", "-")}="{round(value, 2) if isinstance(value, float) else value}"'
        for key, value in attributes.items()
    )
    return f"<{name} {' '.join(pairs)}>{content}</{name}>"


def text(x: float, middle: float, words: str, **attributes: float | str) -> str:
    return tag("text", escape(words), x=x, y=middle + 4, **attributes)


def box(left: float, right: float, middle: float, colour: str) -> str:
    top = middle - BAR_HEIGHT / 2
    size = {"width": right - left, "height": BAR_HEIGHT}
    return tag("rect", "", x=left, y=top, **size, fill=colour, fill_opacity=0.5)


def bar(axis: Axis, y: float, ratios: list[float], colour: str) -> list[str]:
    ratio, one = median(ratios), axis.x(1)
    end, low, high = axis.x(ratio), axis.x(min(ratios)), axis.x(max(ratios))
    whisker = f"M{low:.1f} {y - 3}v6m0 -3H{high:.1f}m0 -3v6"
    label = f"{ratio:.2f}×"
    return [
        box(min(one, end), max(one, end), y, colour),
        tag(
            "path", d=whisker, fill="none", stroke=colour if ratio >= 1 else LOSS, stroke_width=1.5
        ),
        text(high + 5, y, label, fill=colour, font_weight=600)
        if ratio >= 1
        else text(low - 5, y, label, fill=LOSS, font_weight=700, text_anchor="end"),
    ]


def grid(axis: Axis, model: str, bottom: float) -> list[str]:
    parts = [text(axis.x(1), TOP - 24, model, font_size=15, font_weight=700, text_anchor="middle")]
    for tick in (tick for tick in TICKS if axis.low <= tick <= axis.high):
        x, opacity = axis.x(tick), 1 if tick == 1 else 0.2
        parts.append(tag("path", d=f"M{x:.1f} {TOP - 10}V{bottom}", stroke=INK, opacity=opacity))
        parts.append(text(x, bottom + 11, f"{tick:g}×", text_anchor="middle"))
    return parts


def legend(rows: Rows) -> list[str]:
    title = "Tandem's speed over its peers'"
    parts = [text(8, 14, title, font_size=15, font_weight=700)]
    x = 8
    for peer in (peer for peer in COLOURS if any(peer in peers for peers in rows.values())):
        parts += [box(x, x + BAR_HEIGHT, 38, COLOURS[peer]), text(x + 19, 38, f"against {peer}")]
        x += 150
    return [
        *parts,
        text(x, 38, "Median and range of interleaved pairs, on a log scale. Left of 1× is a loss."),
    ]


def draw(results: dict[str, Any]) -> str:
    models = [model for model in MAIN_MODELS if model in results]
    rows = collect(results, models)
    every = [
        r for peers in rows.values() for of in peers.values() for rs in of.values() for r in rs
    ]
    if not every:
        raise SystemExit(f"error: the results hold no ratios for {' or '.join(MAIN_MODELS)}")
    axes = {
        model: Axis(LABEL_WIDTH + i * (PANEL_WIDTH + PANEL_GAP), min(1, *every), max(2, *every))
        for i, model in enumerate(models)
    }
    parts, y = legend(rows), TOP
    for title, peers in rows.items():
        middle = y + (len(peers) - 1) * BAR_PITCH / 2
        parts.append(text(LABEL_WIDTH - 12, middle, title, text_anchor="end"))
        for peer, by_model in peers.items():
            for model, ratios in by_model.items():
                parts += bar(axes[model], y, ratios, COLOURS[peer])
            y += BAR_PITCH
        y += ROW_GAP
    bottom = y - BAR_PITCH
    grids = [part for model, axis in axes.items() for part in grid(axis, model, bottom)]
    width, height = LABEL_WIDTH + 2 * (PANEL_WIDTH + PANEL_GAP), bottom + 26
    return tag(
        "svg",
        "\n".join(["", *grids, *parts, ""]),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        fill=INK,
        font_family="system-ui, Helvetica, Arial, sans-serif",
        font_size=12,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="results.json in compare.py's work folder")
    usual = Path(__file__).resolve().parent.parent / "docs/performance.svg"
    parser.add_argument("--output", type=Path, default=usual)
    arguments = parser.parse_args()
    arguments.output.write_text(draw(read_json(arguments.results)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
