"""Summaries that a scientist can read, as text and as HTML."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core import kernels
from xpcf.core.naming import METHODS, STABLE

Groups = Mapping[str, xr.Dataset]
Meta = Mapping[str, dict[str, Any]]
Table = list[list[str]]
WIDTH = 96
ASSUMPTION = (
    "The field records every common cause of the two series, and nothing that either causes. "
    "No test can tell a mediator or collider from a confounder: use field_lag= and exclude=."
)
_CELL_FATES = {
    "excluded": "excluded",
    "masked": "masked",
    "gappy": "dropped for gaps",
    "constant": "constant",
}


@dataclass(frozen=True)
class Summary:
    """A title, then paragraphs and tables (whose first row is a header), then labelled facts."""

    title: str
    blocks: Sequence[str | Table]
    facts: Sequence[tuple[str, str]]

    def text(self) -> str:
        """Render for a terminal."""
        parts = [self.title]
        for block in self.blocks:
            parts.append(textwrap.fill(block, WIDTH) if isinstance(block, str) else _columns(block))
        indent = max(len(label) for label, _ in self.facts) + 2
        facts = (
            textwrap.fill(
                text, WIDTH, initial_indent=label.ljust(indent), subsequent_indent=" " * indent
            )
            for label, text in self.facts
        )
        return "\n\n".join([*parts, "\n".join(facts)])

    def html(self) -> str:
        """Render for a notebook. Everything is escaped, so users' names stay text."""
        parts = [f"<p><strong>{escape(self.title)}</strong></p>"]
        for block in self.blocks:
            if isinstance(block, str):
                parts.append(f"<p>{escape(block)}</p>")
            else:
                rows = [
                    _row(row, ["th" if i == 0 else "td"] * len(row)) for i, row in enumerate(block)
                ]
                parts.append(f"<table>{''.join(rows)}</table>")
        parts.append(f"<table>{''.join(_row(fact, ['th', 'td']) for fact in self.facts)}</table>")
        # The classes keep MathJax from reading a $ in a name as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">'
        return f"{opening}{''.join(parts)}</div>"


def _columns(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return textwrap.indent("\n".join(lines), "  ")


def _row(cells: Sequence[str], tags: Sequence[str]) -> str:
    style = 'style="text-align:left;vertical-align:top"'
    pairs = zip(cells, tags, strict=True)
    return f"<tr>{''.join(f'<{tag} {style}>{escape(cell)}</{tag}>' for cell, tag in pairs)}</tr>"


def _number(value: Any) -> str:
    return "-" if np.isnan(value) else f"{float(value):.3g}"


def _p(value: Any) -> str:
    return "-" if np.isnan(value) else "<1e-10" if value < 1e-10 else f"{float(value):.2g}"


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def of_fit(groups: Groups, meta: Meta) -> Summary:
    """Summarise a `FitResult`."""
    report, settings, effects = meta["report"], meta["settings"], groups["effects"]
    x, y = (groups["samples"][role].attrs["long_name"] for role in ("treatment", "outcome"))
    level, effect = f"{100 * settings['confidence']:g}%", effects.sel(adjustment="all")
    units = effect.estimate.attrs.get("units")
    size = _number(effect.estimate) + (f" {units}" if units not in (None, "1") else "")
    doubt = ", which cannot be told from zero" if effect.lower <= 0 <= effect.upper else ""
    headline = (
        f"Adjusted for the field, the effect is {size}, with a {level} interval from "
        f"{_number(effect.lower)} to {_number(effect.upper)}{doubt}."
    )
    chosen = groups["components"].sel(component=groups["confounders"].component.values)
    names = {
        "none": "nothing",
        "selected": _count(chosen.sizes["component"], "named confounder"),
        "all": f"{_count(report['rank'], 'component')} (the effect)",
    }
    scale = report["spread"]["treatment"] / report["spread"]["outcome"]
    table = [["adjusted for", "estimate", "std. error", f"{level} interval", "p", "standardised"]]
    for key, name in names.items():
        row = effects.sel(adjustment=key)
        interval = f"{_number(row.lower)} to {_number(row.upper)}"
        cells = [_number(row.estimate), _number(row.stderr), interval, _p(row.pvalue)]
        table.append([name, *cells, f"{float(row.estimate) * scale:.2f}"])

    memory = len(report["partial_autocorrelations"])
    errors = f"whitened by an AR({memory}) model" if memory else "no persistence found"
    errors += "; robust to uneven variance"
    errors += "; corrected for noise in the components" if report["corrected"] else ""
    facts = [
        ("Method", f"{METHODS[report['method']].title} ({report['method']}), {report['reason']}")
    ]
    facts += [*_data_facts(report, settings), ("Errors", errors)]
    blocks: list[str | Table] = [headline, table]
    apart = abs(effects.estimate.sel(adjustment="selected") - effect.estimate) > 2 * effect.stderr
    if chosen.sizes["component"] and apart:
        blocks.append("Quote the last row: adjusting for named confounders alone is biased here.")
    blocks += _confounder_blocks(chosen, report, settings)
    return Summary(f"Effect of {x} on {y}", blocks, facts + _closing(report, ASSUMPTION))


def _confounder_blocks(
    chosen: xr.Dataset, report: dict[str, Any], settings: dict[str, Any]
) -> list[str | Table]:
    count, test = (
        chosen.sizes["component"],
        f"p = {_p(report['confounding_pvalue'])}".replace("= <", "< "),
    )
    confounded = report["confounding_pvalue"] <= settings["threshold"]
    verdict = (
        f"Adjusting moves the slope by {'more' if confounded else 'no more'} than chance ({test})"
    )
    if count == 0:
        advice = (
            "No single candidate carries that; try method='shared'"
            if confounded
            else ("The effect is adjusted all the same; n_confounders=1 shows the best candidate")
        )
        return [f"No confounder was found. {verdict}. {advice}."]
    how = "found" if settings["n_confounders"] is None else "requested"
    text = f"{_count(count, 'confounder')} {how}. {verdict}."
    if (chosen.role != "confounder").any():
        text += " Those whose role is not 'confounder' have not passed a test."
    if (chosen.stability < STABLE - 0.05).any():
        text += " A stability under 0.9 means that the map changes with the sample."
    table = [["confounder", "role", "p", "share of bias", "share of field", "stability"]]
    for i in range(count):
        row = chosen.isel(component=i)
        shares = [f"{float(row[name]):.0%}" for name in ("bias_share", "variance_share")]
        table.append(
            [str(i), str(row.role.item()), _p(row.pvalue), *shares, f"{float(row.stability):.2f}"]
        )
    return [text, table]


def of_curve(groups: Groups, meta: Meta) -> Summary:
    """Summarise a `CurveResult`."""
    report, settings, curve = meta["report"], meta["settings"], groups["curve"]
    x, y = (groups["samples"][role].attrs["long_name"] for role in ("treatment", "outcome"))
    band = "no band"
    if settings["confidence"] is not None:
        band = f"{100 * settings['confidence']:g}% {curve.attrs['band']} band"
    table = [[x, f"mean {y}", band, "unadjusted", "samples nearby"]]
    for i in np.unique(np.linspace(0, curve.sizes["treatment"] - 1, 7).round().astype(int)):
        row = curve.isel(treatment=i)
        numbers = [
            f"{float(row[name]):.5g}"
            for name in ("treatment", "estimate", "lower", "upper", "unadjusted")
        ]
        edges = "-" if np.isnan(row.lower) else f"{numbers[2]} to {numbers[3]}"
        table.append([*numbers[:2], edges, numbers[4], f"{float(row.support):.0f}"])
    proxies = report["proxy"] + (
        f"; second proxy {report['second_proxy']}" if report["second_proxy"] else ""
    )
    facts = [("Method", report["method"]), ("Proxy", proxies), *_data_facts(report, settings)]
    widths = ", ".join(f"{name} {_number(v)}" for name, v in report["tuning"]["bandwidth"].items())
    facts.append(("Bandwidths", widths or "none"))
    if settings["confidence"] is not None and curve.attrs["band"] != "confidence":
        facts.append(("Band", "shows sampling error only; the true curve may lie outside it"))
    assumption = ASSUMPTION.replace("field records", "proxy records")
    if "noise_bound" in report:
        noise = (
            f"treatment and proxy leave {report['residual_share']:.0%} of the outcome's variance; "
            f"the largest residual M is {_number(report['noise_bound'])}; bias_bound(xi) gives M xi"
        )
        facts.append(("Determinism", noise))
        assumption += " The outcome is a function of treatment and confounder, with no noise."
    if not kernels.METHODS[report["method"]].adjusts:
        assumption = "There is no confounder."
    return Summary(f"Response of {y} to {x}", [table], facts + _closing(report, assumption))


def of_proxies(meta: Meta) -> Summary:
    """Summarise a `Proxies`."""
    return Summary("A reduced field", [], _data_facts(meta["report"], meta["settings"]))


def _data_facts(report: dict[str, Any], settings: dict[str, Any]) -> list[tuple[str, str]]:
    samples = f"{report['samples']:,} kept, {report['frequency']}, {report['span']}"
    samples += f", with {_count(report['breaks'], 'break')}" if report["breaks"] else ""
    if report["dropped"]:
        samples += "; dropped: " + ", ".join(f"{n:,} {why}" for why, n in report["dropped"].items())
    facts = [("Samples", samples)]
    periods = report.get("periods", {})
    if set(periods.values()) - {report["span"]}:
        facts.append(("Series", "; ".join(f"{name}: {span}" for name, span in periods.items())))
    if settings.get("lag") or settings.get("field_lag"):
        lags = f"the treatment leads the outcome by {_count(settings['lag'], 'step')}"
        facts.append(("Lags", f"{lags}; the field leads the treatment by {settings['field_lag']}"))
    facts += [("Field", _field(name, cells)) for name, cells in report.get("fields", {}).items()]
    terms = ["mean", *(term for term in ("trend", "season") if report["baseline"][term])]
    facts.append(("Controls", ", ".join(terms + report.get("covariates", []))))
    if "rank" in report:
        why = "from the length of the record and the spectrum"
        why = "up to a gap in the spectrum" if report["gap"] else why
        why = why if settings.get("rank") is None else "as requested"
        share = f"holding {report['field_variance']:.1%} of the field's variance"
        facts.append(("Rank", f"{report['rank']} ({why}), {share}"))
    if "overlap" in report:
        facts.append(
            ("Overlap", f"{report['overlap']:.0%} of the treatment's variance survives adjustment")
        )
    return facts


def _field(name: str, cells: dict[str, Any]) -> str:
    shape = " x ".join(f"{size} {dim}" for dim, size in cells["shape"].items())
    parts = [f"{cells[key]:,} cells {fate}" for key, fate in _CELL_FATES.items() if cells[key]]
    parts += [f"{_count(cells['filled'], 'gap')} filled"] if cells["filled"] else []
    parts += [f"{code:g} read as missing" for code in cells["codes"]]
    parts += cells.get("notes", [])
    parts += [f"sketched to {cells['buckets']:,}"] if cells["buckets"] < cells["cells"] else []
    return "; ".join([f"{name} ({shape or 'a series'})", f"weights: {cells['weights']}", *parts])


def _closing(report: dict[str, Any], assumption: str) -> list[tuple[str, str]]:
    return [*(("Note", note) for note in report["notes"]), ("Assumes", assumption)]
