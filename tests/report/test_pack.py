"""The pack in each format, made from names and levels that try to be markup, maths or formulas."""

import json
import re
import shutil
from dataclasses import replace

import lightgbm as lgb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import shapaudit as sa
from shapaudit.report.blocks import Figure

SCRIPT, MATHS, FORMULA = "<script>alert(1)</script>", "$x^2$", "=1+1"
LONG = "a_name_without_any_spaces_" * 4


@pytest.fixture(scope="module")
def audit():
    rng, rows = np.random.default_rng(0), 2500
    X = pd.DataFrame({SCRIPT: rng.normal(size=rows), MATHS: rng.normal(size=rows)})
    X[FORMULA] = pd.Categorical(rng.choice([SCRIPT, r"$\frac$", FORMULA, "http://a.b"], rows))
    X[LONG] = np.where(rng.random(rows) < 0.1, np.nan, X[SCRIPT] + rng.normal(size=rows))
    y = rng.poisson(np.exp(0.6 * X[SCRIPT] + 0.4 * (X[FORMULA] == FORMULA)))
    old, new = (
        lgb.LGBMRegressor(objective="poisson", n_estimators=trees, num_leaves=6, verbose=-1)
        for trees in (10, 30)
    )
    for model in (old, new):
        model.fit(X[:1500].set_axis(range(4), axis=1), y[:1500])
    sex = np.where(X[MATHS] + rng.normal(size=rows) > 0, "@SUM(A1)", "$a^$")
    return sa.audit(
        X.assign(**{"$_$": y, "<b>sex": sex}),
        "$_$",
        model=new,
        compare_model=old,
        held_out=np.arange(rows) >= 1500,
        protected=["<b>sex"],
        graph=[(SCRIPT, "$_$"), (FORMULA, "$_$"), (SCRIPT, LONG), (MATHS, "<b>sex")],
        title=SCRIPT,
    )


@pytest.fixture(scope="module")
def html(audit, tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "pack.html"
    audit.save(path)
    return path


def test_the_page_opens_with_the_summary_and_has_every_section(html):
    page = html.read_text(encoding="utf-8")
    assert re.findall(r'<section id="(\w+)"', page) == [
        *("summary", "data", "performance", "importance", "factors", "interactions"),
        *("proxies", "versions", "causes", "methods", "provenance"),
    ]
    assert page.count("<article") == 4
    assert "<script" not in page
    assert "<b>" not in page


def test_a_browser_shows_it_with_no_errors_or_requests_at_any_width(html):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(str(what)))
        page.on("request", lambda request: events.append(request.url))
        page.goto(html.as_uri())
        assert page.inner_text("h1") == SCRIPT
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1017})  # A4, inside the margins.
        assert page.locator("#summary").bounding_box()["height"] <= 1017
        assert page.pdf(prefer_css_page_size=True).startswith(b"%PDF")
    assert events == [html.as_uri()]


def test_an_option_named_in_a_remark_is_set_as_code_and_markup_stays_text(audit, tmp_path):
    roles = replace(audit.roles, remarks=("Set `groups` for <b>`Mine`</b>.",))
    replace(audit, roles=roles).save(tmp_path / "pack.html")
    page = (tmp_path / "pack.html").read_text(encoding="utf-8")
    assert "Set <code>groups</code> for &lt;b&gt;`Mine`&lt;/b&gt;." in page


def test_plots_draw_names_as_text_and_not_as_maths(audit):
    drawn = []
    Figure(lambda ax: drawn.append(audit.model_importance.plot(ax)), "").picture()
    assert r"\$x^2\$" in [label.get_text() for label in drawn[0].get_yticklabels()]


def test_the_workbook_holds_the_same_tables_and_no_formula_or_link(audit, tmp_path):
    audit.save(tmp_path / "pack.XLSX")
    with open(tmp_path / "pack.XLSX", "rb") as file:
        book = openpyxl.load_workbook(file)
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells if cell.value == FORMULA} == {"s"}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    header, *rows = book["Relativities"].iter_rows(min_row=4, values_only=True)
    stored, table = pd.DataFrame(rows, columns=header), audit.relativities.table()
    assert list(stored["level"]) == list(table["level"])
    np.testing.assert_allclose(stored["relativity"], table["relativity"], rtol=1e-14)
    assert len(book.sheetnames) == len(audit.sheets()) + 3


def test_the_json_is_strict_versioned_and_lists_the_verdicts(audit, tmp_path):
    audit.save(tmp_path / "pack.json")
    pack = json.loads((tmp_path / "pack.json").read_bytes(), parse_constant=pytest.fail)
    assert pack["format_version"] == 1
    assert pack["verdicts"] == audit.verdicts().to_dict("records")
    assert pack["verdicts"][0]["feature"] == SCRIPT
    assert pack["tables"]["performance"]["rows"][0]["basis"] == "held out"
    with_intervals = [
        table
        for table in pack["tables"].values()
        if any(key.endswith("lower") for row in table["rows"][:1] for key in row)
    ]
    assert len(with_intervals) > 10
    assert all(table["varies"] for table in with_intervals)


def test_an_unknown_extension_is_refused_and_nothing_is_written(audit, tmp_path):
    with pytest.raises(sa.InputError, match=r"\.html, \.xlsx, \.json"):
        audit.save(tmp_path / "pack.pdf")
    assert list(tmp_path.iterdir()) == []
