"""The report's charts, as inline SVG. Colours are the page's CSS variables, so they follow dark mode."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import altair as alt
import vl_convert

from lesson_pipeline.report import reading
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.wording import inert

WIDE, NARROW = 900, 360
_INK, _MUTED, _GRID, _ACCENT, _ALERT = (f"var(--{name})" for name in ("ink", "muted", "line", "accent", "alert"))
_FOREST_ROWS = 14
_LABEL_CHARACTERS = 28
_MOST_MARKS = 8
_FLIPS = ("same sign, or too few pairs", "flip, may be chance", "confirmed flip")
_TEXT = {"labelColor": _MUTED, "titleColor": _MUTED, "labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": 400}
_CONFIG = {
    "background": "transparent",
    "view": {"stroke": None},
    "axis": _TEXT
    | {"gridColor": _GRID, "domain": False, "tickColor": _GRID, "labelOverlap": True, "labelSeparation": 6},
    "legend": _TEXT | {"orient": "bottom", "direction": "vertical", "title": None, "labelLimit": 300},
}


def kpi_chart(results: Document, width: int) -> str | None:
    """`lesson_delta` by week with its band. A gap, or a change of basis, breaks the line."""
    points: list[Document] = []
    stretch, basis = 0, None
    for week in reading.of_reward(results, "weekly_kpi"):
        stretch += week["lesson_delta"] is None or week["basis"] != basis
        basis = week["basis"]
        if week["lesson_delta"] is not None:
            kind = ("holdout estimate" if basis == "causal" else "association") + (
                "" if week["is_complete"] else ", provisional"
            )
            numbers = {key: week[key] for key in ("lesson_delta", "ci_low", "ci_high")}
            points.append(numbers | {"week": _day(week["week"]), "stretch": stretch, "kind": kind})
    if not points:
        return None
    axis = alt.Axis(format="%b %d" if len(points) <= 52 else "%b %Y", tickCount=width // 90, grid=False)
    x = alt.X("week:T", title="week", axis=axis, scale=alt.Scale(type="utc", padding=10))
    low = alt.Y("ci_low:Q", title="lesson_delta, with 95% band", axis=alt.Axis(format="+.2f", tickCount=5))
    weeks = _chart(points).encode(x=x)
    kinds = sorted({point["kind"] for point in points})
    shapes = [("circle" if kind.startswith("holdout") else "square") if "," not in kind else "cross" for kind in kinds]
    shape = alt.Shape(
        "kind:N", scale=alt.Scale(domain=kinds, range=shapes), legend=alt.Legend() if len(kinds) > 1 else None
    )
    changes = [
        {"week": _day(week["week"]), "label": ", ".join(labels)}
        for week in results["weekly_context"]
        if (labels := [label for key, label in reading.CHANGES.items() if week[key]])
    ]
    labelled = [change | {"y": 8 + 14 * (index % 3)} for index, change in enumerate(changes[-_MOST_MARKS:])]
    layers = [
        weeks.mark_area(color=_ACCENT, opacity=0.14).encode(y=low, y2="ci_high:Q", detail="stretch:N"),
        weeks.mark_rule(color=_ACCENT, opacity=0.35).encode(y=low, y2="ci_high:Q"),
        _zero("y"),
        weeks.mark_line(color=_ACCENT).encode(y="lesson_delta:Q", detail="stretch:N"),
        weeks.mark_point(color=_ACCENT, filled=True, opacity=1, size=40).encode(y="lesson_delta:Q", shape=shape),
        _chart(changes).mark_rule(color=_ALERT, strokeDash=[4, 3]).encode(x=x),
        _chart(labelled)
        .mark_text(color=_ALERT, align="left", dx=4, fontSize=12)
        .encode(x=x, y=alt.Y("y:Q", scale=None), text="label:N"),
    ]
    return _svg(layers, width, 260)


def scatter_chart(results: Document) -> str | None:
    """Observational against causal, on the reward."""
    points: list[Document] = [
        {key: bias[key] for key in ("observational_delta", "causal_delta")}
        | {"flip": _FLIPS[bias["sign_flip"] + bias["sign_flip_confirmed"]]}
        for lesson in results["lessons"]
        if (bias := reading.estimates_of(lesson, reading.REWARD)[2]).get("selection_bias_gap") is not None
    ]
    if not points:
        return None
    points.sort(key=lambda point: _FLIPS.index(point["flip"]))
    reach = 1.08 * max(0.02, *(abs(point[key]) for point in points for key in ("observational_delta", "causal_delta")))
    scale, axis = alt.Scale(domain=[-reach, reach], nice=False), alt.Axis(format="+.2f", tickCount=5)
    x = alt.X("observational_delta:Q", title="observational delta (association)", scale=scale, axis=axis)
    y = alt.Y("causal_delta:Q", title="causal delta (holdout)", scale=scale, axis=axis)
    diagonal = _chart([dict.fromkeys(("observational_delta", "causal_delta"), end) for end in (-reach, reach)])

    def by_flip(*values: Any) -> alt.Scale:
        return alt.Scale(type="ordinal", domain=list(_FLIPS), range=list(values))

    marks = (
        _chart(points)
        .mark_point(filled=True, opacity=0.8, aria=False)
        .encode(
            x=x,
            y=y,
            shape=alt.Shape("flip:N", scale=by_flip("circle", "triangle-up", "diamond")),
            color=alt.Color("flip:N", scale=by_flip(_ACCENT, _MUTED, _ALERT)),
            size=alt.Size("flip:N", scale=by_flip(28, 36, 170)),
        )
    )
    return _svg(
        [
            diagonal.mark_line(color=_MUTED, strokeDash=[4, 4], strokeWidth=1).encode(x=x, y=y),
            _zero("x"),
            _zero("y"),
            marks,
        ],
        NARROW,
        420,
    )


def forest_chart(results: Document) -> str | None:
    """The largest shrunk effects among the lessons in use, each on the metric it is judged on."""
    shown = {lesson["lesson"] for sign in (1, -1) for lesson in reading.shown_effects(results, sign)}
    rows: list[Document] = []
    for lesson in results["lessons"]:
        causal = reading.estimates_of(lesson)[1]
        if causal.get("delta") is not None and lesson["verdict"] not in reading.OUT_OF_USE:
            metric = "" if lesson["metric"] == reading.REWARD else f" ({lesson['metric']})"
            rows.append(
                {key: causal[key] for key in ("delta", "ci_low", "ci_high", "shrunk_delta")}
                | {
                    "label": _shortened(inert(lesson["lesson"] + metric)),
                    "evidence": "effect shown" if lesson["lesson"] in shown else "may be chance",
                }
            )
    if not rows:
        return None
    leading = sorted(rows, key=lambda row: (row["evidence"], -abs(row["shrunk_delta"])))[:_FOREST_ROWS]
    ranked = [row | {"rank": rank} for rank, row in enumerate(sorted(leading, key=lambda row: -row["delta"]))]
    lessons = _chart(ranked).encode(y=alt.Y("rank:O", axis=None))
    low = alt.X("ci_low:Q", title="effect, with 95% interval", axis=alt.Axis(format="+.2f", tickCount=3))
    kinds = ["effect shown", "may be chance"]
    color = alt.Color("evidence:N", scale=alt.Scale(domain=kinds, range=[_ACCENT, _MUTED]))
    shape = alt.Shape("evidence:N", scale=alt.Scale(domain=kinds, range=["square", "circle"]))
    layers = [
        _zero("x"),
        lessons.mark_rule(strokeWidth=2, color=_MUTED).encode(x=low, x2="ci_high:Q"),
        lessons.mark_point(filled=True, opacity=1, size=70).encode(x="delta:Q", color=color, shape=shape),
        lessons.mark_text(align="right", dx=-6, color=_INK, fontSize=12).encode(x=alt.value(0), text="label:N"),
    ]
    return _svg(layers, NARROW, 100 + 23 * len(ranked))


def _shortened(label: str) -> str:
    """The folder goes first, then the middle."""
    label = label if len(label) <= _LABEL_CHARACTERS else label.rpartition("/")[2]
    half = _LABEL_CHARACTERS // 2
    return label if len(label) <= _LABEL_CHARACTERS else f"{label[:half]}…{label[1 - half :]}"


def _chart(rows: Sequence[Document]) -> alt.Chart:
    return alt.Chart({"values": rows})


def _zero(channel: str) -> Any:
    return _chart([{}]).mark_rule(color=_MUTED).encode(**{channel: alt.datum(0)})


def _day(week: date) -> str:
    return f"{week}T00:00:00Z"


def _svg(layers: Sequence[Any], width: int, height: int) -> str:
    chart = alt.layer(*layers).properties(width=width, height=height, autosize="fit")
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False) | {"config": _CONFIG}, allowed_base_urls=[])
