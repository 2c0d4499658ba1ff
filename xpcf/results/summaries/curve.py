"""The summary of a dose-response curve."""

import numpy as np

from xpcf.core import kernels
from xpcf.results.summaries.facts import ASSUMPTION, closing, data_facts
from xpcf.results.summaries.layout import Groups, Meta, Summary, Table, number, p_value

LONE_SERIES = (
    "The proxy is a single series, so nothing tells how noisy it is. The back door takes it to be "
    "exact; SKPV takes the outcome to be free of noise instead. Where the two curves differ by "
    "more than the band, trust neither: use a field, or a second_proxy= with method='kpv'."
)


def of_curve(groups: Groups, meta: Meta, spline: kernels.Spline | None) -> Summary:
    """Summarise a `CurveResult`."""
    report, settings, curve = meta["report"], meta["settings"], groups["curve"]
    x, y = (groups["samples"][role].attrs["long_name"] for role in ("treatment", "outcome"))
    band = "no band"
    if settings["confidence"] is not None:
        band = f"{100 * settings['confidence']:g}% {curve.attrs['band']} band"
    others = [name for name in (kernels.SINGLE_PROXY, "unadjusted") if name in curve]
    table = [[x, f"mean {y}", band, *others, "samples nearby"]]
    for i in np.unique(np.linspace(0, curve.sizes["treatment"] - 1, 7).round().astype(int)):
        row = curve.isel(treatment=i)
        at, estimate, lower, upper, *beside = (
            f"{float(row[name]):.5g}"
            for name in ("treatment", "estimate", "lower", "upper", *others)
        )
        edges = "-" if np.isnan(row.lower) else f"{lower} to {upper}"
        table.append([at, estimate, edges, *beside, f"{float(row.support):.0f}"])
    blocks: list[str | Table] = [LONE_SERIES, table] if kernels.SINGLE_PROXY in curve else [table]
    if share := report.get("field_share"):
        lead = (
            f"The field accounts for most of the treatment: {share:.0%} of the variance of {x}. "
            "This curve is for the part that the field does not hold. If the treatment is an index "
            "of the field, let the field lead with field_lag=1."
        )
        blocks.insert(0, lead)
    if spline is not None and not np.isnan(spline.linearity):
        blocks.append(_linearity(spline.linearity, settings["confidence"] or 0.95))
    proxies = "; second proxy ".join(filter(None, (report["proxy"], report["second_proxy"])))
    facts = [("Method", report["method"]), ("Proxy", proxies), *data_facts(report, settings)]
    widths = ", ".join(f"{name} {number(v)}" for name, v in report["tuning"]["bandwidth"].items())
    facts.append(("Smoothing", f"bandwidths: {widths}" if widths else "none"))
    if settings["confidence"] is not None and curve.attrs["band"] != kernels.CONFIDENCE:
        facts.append(("Band", "shows sampling error only; the true curve may lie outside it"))
    assumption = ASSUMPTION.replace("field records", "proxy records")
    if "noise_bound" in report:
        noise = (
            f"treatment and proxy leave {report['residual_share']:.0%} of the outcome's variance; "
            f"the largest residual is {number(report['noise_bound'])}, which bias_bound() scales"
        )
        facts.append(("Determinism", noise))
        assumption += " The outcome is a function of treatment and confounder, with no noise."
    if not kernels.METHODS[report["method"]].adjusts:
        assumption = "There is no confounder."
    return Summary(
        f"Dose-response curve of {y} on {x}", blocks, facts + closing(report, assumption)
    )


def _linearity(pvalue: float, confidence: float) -> str:
    test = f"p-value against a straight line: {p_value(pvalue)}"
    if pvalue < 1 - confidence:
        return f"The response is not a straight line ({test})."
    return f"The response cannot be told from a straight line ({test}); a weak bend may be missed."
