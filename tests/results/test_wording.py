"""What summaries and methods paragraphs say."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import fit

import xpcf
from xpcf.core import kernels, separation
from xpcf.results.summaries import methods


def flat(result):
    return " ".join(repr(result).split())


def assert_cites_what_it_lists(text):
    paragraph, _, works = text.partition("\n\nReferences\n")
    years = re.findall(r"[a-zà.] (\d{4})[;)]", paragraph.split(". ", 1)[1])
    assert sorted(years) == sorted(re.findall(r"\((\d{4})\)\.", works))


def test_every_method_has_its_words():
    assert set(methods._NAMING) == set(separation.METHODS)
    assert set(methods._CURVES) == set(kernels.METHODS)


def test_the_paragraph_of_a_fit_follows_its_settings(grid):
    options = {"rank": 3, "lag": 2, "history": 1, "confidence": 0.9, "detrend": False}
    result = fit(grid, method="ica", covariates={"known": grid.confounder}, buckets=40, **options)
    text = result.methods_text()
    for part in (
        "leading 3 PCs",
        "outcome by 2 steps",
        "treatment and outcome, 1 step back",
        "90%",
    ):
        assert part in text
    assert all(part in text for part in ("known", "Hyvärinen and Oja", "random projection"))
    assert not any(part in text for part in ("trend", "Belloni"))
    assert_cites_what_it_lists(text)
    assert not re.search("shared mode|sketch|bucket|whiten|collider", text + flat(result))


def test_the_paragraph_of_a_response_names_lags_and_tests(grid):
    series = grid.pcf.response("treatment", "outcome", lags=range(4)).methods_text()
    assert "lags 0 to 3 (in months)" in series
    assert "false discovery" not in series
    mapped = grid.pcf.response("treatment", grid.field[:, :2], fdr=0.05).methods_text()
    assert "false discovery rate of 0.05" in mapped
    assert "Herbst" in series
    assert "Herbst" not in mapped
    assert_cites_what_it_lists(series)
    assert_cites_what_it_lists(mapped)


@pytest.mark.parametrize(
    ("method", "said"), [("skpv", "Xu and Gretton"), ("unadjusted", "no adjustment")]
)
def test_the_paragraph_of_a_curve_names_its_method(result, method, said):
    text = result.dose_response(method=method, confidence=None).methods_text()
    assert said in text
    assert " band." not in text
    assert ("EOF" in text) == (method != "unadjusted")
    assert_cites_what_it_lists(text)


@pytest.mark.parametrize("kind", ["fit", "curve", "proxies"])
def test_results_of_format_1_have_a_paragraph(kind):
    text = xpcf.open_result(Path(__file__).parent / f"format_1/{kind}.nc").methods_text()
    assert "xpcf 0.1.0 on 60 samples (monthly, 1980-01 to 1984-12)" in text
    assert ("noise of order 2" in text) == (kind == "fit")


@pytest.mark.parametrize(
    ("dims", "forced", "detrend", "said"),
    [
        ({"member": 8}, 1, True, "removed as the ensemble mean at each step"),
        ({"model": 2, "member": 5}, 2, True, "within 2 groups of members"),
        ({"member": 8}, 0, False, "not removed (detrend=False)"),
        ({"member": 8}, 0, True, "share too few periods"),
    ],
)
def test_an_ensemble_says_what_became_of_the_forced_signal(result, dims, forced, detrend, said):
    report = result.report | {"ensemble": {"members": 8, "dims": dims, "forced": forced}}
    report["baseline"]["trend"] = detrend
    changed = {"report": report, "settings": result.settings | {"detrend": detrend}}
    pooled = replace(result, _meta=result._meta | changed)
    for text in (flat(pooled), pooled.methods_text()):
        assert "8 members" in text
        assert said in text
        assert ("linear trend" in text or "trend and" in text) == detrend


@pytest.mark.parametrize("verb", ["fit", "dose_response", "response", "explain"])
def test_the_paragraph_gives_the_samples_and_dates_that_were_used(verb):
    ds = xpcf.datasets.simulate_grid(1200, shape=(4, 6)).reset_coords(drop=True)
    first = int(ds.time.dt.year[0])
    ds["outcome"] = ds.outcome.sel(time=slice(str(first + 20), str(first + 89)))
    roles = ["outcome"] if verb == "explain" else ["treatment", "outcome"]
    text = getattr(ds.pcf, verb)(*roles, variables="field", season="JJA").methods_text()
    assert f"on 70 samples (yearly, JJA {first + 20} to {first + 89})" in text


def test_the_paragraph_dates_each_series_by_its_own_season():
    ds = xpcf.datasets.simulate_grid(1200, shape=(4, 6)).reset_coords(drop=True)
    first = int(ds.time.dt.year[0])
    outcome = ds.outcome.sel(time=slice(str(first + 20), str(first + 89)))
    result = ds.pcf.response("treatment", outcome, season={"treatment": "SON", "outcome": "MAM"})
    count = result.counts.item()
    start, end = first + 90 - count, first + 89
    assert f"on {count} samples" in result.methods_text()
    assert f"SON {start - 1} to {end - 1}; outcome MAM {start} to {end}" in result.methods_text()


def test_a_fit_leads_with_one_effect_and_its_driver():
    result = xpcf.datasets.load_enso().pcf.fit("caribbean", "sahara")
    _, lead, driver, *rest = (" ".join(part.split()) for part in repr(result).split("\n\n"))
    assert lead.startswith("Adjusted for the field, the effect is")
    assert "onfounder" in driver
    (other,) = (part for part in rest if "effect_given_past" in part)
    assert "does not remove a driver" in other
    ax = next(ax for ax in result.plot().axes if "Effect" in ax.get_title("left"))
    points = {line.get_xdata()[0]: line for line in ax.lines if line.get_marker() == "o"}
    main, past = (points[float(e.estimate)] for e in (result.effect, result.effect_given_past))
    assert main.get_color() != past.get_color()


def test_every_work_in_the_list_is_cited_and_every_citation_is_listed():
    root = Path(xpcf.__file__).parents[1]
    pages = [*root.glob("docs/*.md"), root / "README.md", Path(methods.__file__)]
    text = " ".join(" ".join(page.read_text("utf-8") for page in pages).split())
    name = r"(?:Montiel )?[A-Z][\w-]+"
    cited = re.findall(rf"({name} (?:and {name}|et al\.)|Jordà|Wilks|Welch) \(?(\d{{4}})", text)
    listed = set(methods.references())
    assert {f"{who} {year}" for who, year in cited} <= listed
    assert all(work in text.replace("(", "") for work in listed)
