"""The views in headless Chromium: in JupyterLab with a kernel, and in report.html and the site without one."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from functools import partial
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from refgame_lib import Run
from refgame_lib.analysis import claims, figures, language, report
from refgame_lib.analysis.moments import biggest_repair
from refgame_lib.analysis.style import Plot
from refgame_lib.widgets.why import explain_exchange
from tests.conftest import MARKUP_TEXT, ROOT, SHARED_DIRECTORY, TINY_SETTINGS, wait_until

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PAGE_WIDTH = "document.documentElement.scrollWidth"
pytestmark = [pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH"), pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=BROWSER_FLAGS)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 900, "height": 1100}), []
    page.set_default_timeout(120_000)
    # JupyterLab has errors of its own, and the site's search cannot fetch its excerpts from a file: address.
    page.on("pageerror", lambda error: None if re.search("^http|/search.html", page.url) else errors.append(error))
    page.on("request", lambda r: errors.append(r.url) if urlsplit(r.url).hostname not in (None, "127.0.0.1") else None)
    yield page
    page.close()
    assert errors == []


@pytest.fixture(scope="module")
def run(cache, tmp_path_factory):
    """A tiny run: on real photos where the shared data is present, and otherwise on the demo."""
    directory, overrides = tmp_path_factory.mktemp("browser"), {"seeds": 1, "jobs": 1, "cache": cache, "judge": False}
    if (source := SHARED_DIRECTORY / "coco-small").exists():
        (directory / "data/annotations").mkdir(parents=True)
        (directory / "data/images").symlink_to(source / "images")
        files = {
            kind: json.loads((source / f"annotations/{kind}.json").read_bytes()) for kind in ("captions", "instances")
        }
        names = {record["id"]: record["name"] for record in files["instances"]["categories"]}
        ids = {r["image_id"] for r in files["instances"]["annotations"] if names[r["category_id"]] in ("cow", "horse")}
        for kind, content in files.items():
            content["images"] = [record for record in content["images"] if record["id"] in ids]
            content["annotations"] = [record for record in content["annotations"] if record["image_id"] in ids]
            (directory / f"data/annotations/{kind}.json").write_text(json.dumps(content))
        overrides |= {"profile": "demo", "data": directory / "data", "unknown": "cow", "contexts_per_domain": 4}
    return Run(directory / "run", **TINY_SETTINGS | overrides)


def render_report(run, edit_rows=lambda rows: rows, explain=None):
    rows = pd.concat([run.play(experiment) for experiment in ("entity", "domain", "peer")], ignore_index=True)
    rows = edit_rows(language.with_counts(run, rows, lambda words: [(word, "X") for word in words]))
    scorecard = claims.scorecard(claims.claims(rows))
    scorecard.loc[0, "estimate"] = -1e-5
    return report.report_html(run.settings, run.thumbnails, rows, scorecard, {}, explain)


@pytest.fixture(scope="module")
def report_path(run):
    run.write("report.html", render_report(run, explain=partial(explain_exchange, run)))
    return run.folder / "report.html"


@pytest.fixture(scope="module")
def site_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    result = subprocess.run([sys.executable, "-m", "scripts.build_site", directory], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return directory / "inspector.html"


@pytest.mark.parametrize("path_name", ["report_path", "site_path"])
def test_a_game_is_stepped_through_without_a_kernel(page, path_name, request):
    page.goto(request.getfixturevalue(path_name).as_uri())
    panel, colors = page.locator(".rg-exchange").first, set()
    for width, scheme in [(1280, "light"), (1280, "dark"), (390, "light"), (390, "dark")]:
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        page.get_by_role("button", name="Biggest repair").press("Enter")
        expect(page.locator(".rg-letters")).to_have_text(panel.locator(".rg-caption").inner_text().strip("“”") + "$")
        expect(panel.locator(".rg-changes")).to_contain_text("Since turn")
        assert page.evaluate(PAGE_WIDTH) <= width
        page.get_by_role("slider", name="step").press("Home")
        page.get_by_role("button", name="Next", exact=True).click()
        page.keyboard.press("ArrowRight")
        expect(panel).to_contain_text("Turn 1, step 3:")
        page.get_by_role("combobox", name="speaker").press("ArrowUp")
        page.get_by_role("combobox", name="beside").select_option("rsa_lh")
        expect(page.locator(".rg-exchange h4")).to_have_text(["LH to Layman", "RSA LH to Layman"])
        colors.add(panel.evaluate("node => getComputedStyle(node).color"))
    assert len(colors) == 2


def test_the_report_stands_alone_on_a_phone(page, report_path, run):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report_path.as_uri())
    rows = run.play("entity", "rsa")
    page.get_by_role("combobox", name="context").select_option(index=1)
    page.get_by_role("slider", name="step").press("End")
    last = rows[rows["context"] == run.contexts[1].id].iloc[-1]
    expect(page.locator(".rg-caption").first).to_have_text(f"“{last['caption']}”")
    expect(page.locator(".rg-target").first).to_contain_text(f"target ({last['target_category']})")
    assert {"Fixed", "LH", "RSA", "Layman, Expert"} <= set(page.locator("dt").all_inner_texts())
    assert not re.search(r"-0\.00\b", page.locator("body").inner_text())
    boxes = [verdict.bounding_box() for verdict in page.locator(".claim b").all()]
    assert len(boxes) == 17 and all(0 < box["x"] + box["width"] < 390 for box in boxes)
    image = page.get_by_alt_text("Figure 3. The Layman's accuracy")
    assert image.bounding_box()["width"] < 390
    page.get_by_label("Enlarge").first.check()
    assert image.bounding_box()["width"] > 800 and page.evaluate(PAGE_WIDTH) <= 390


def test_text_stays_text_in_the_report(page, run, tmp_path, monkeypatch):
    monkeypatch.setattr(Plot, "render_png", lambda *_: b"")
    monkeypatch.setattr(figures, "language_figures", lambda *_: {})
    text = MARKUP_TEXT + "</script><!--"
    html = render_report(run, lambda rows: rows.assign(caption=text, target_category=text, domain=text))
    (tmp_path / "report.html").write_text(html, "utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".rg-caption").first).to_have_text(f"“{text}”")
    assert page.locator("b", has_text="50%").count() == 0


def test_the_site_has_no_broken_link_fits_a_phone_and_can_be_searched(page, site_path):
    page.set_viewport_size({"width": 390, "height": 800})
    links, ids = set(), {}
    for path in site_path.parent.rglob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate(PAGE_WIDTH) <= 390, path.name
        links.update(page.evaluate("[...document.querySelectorAll('a[href], img')].map(n => n.href || n.src)"))
        ids[str(path)] = page.evaluate("[...document.querySelectorAll('[id]')].map(n => n.id)")
    for url in (urlsplit(link) for link in links if link.startswith("file:")):
        assert os.path.isfile(path := unquote(url.path)) and (not url.fragment or unquote(url.fragment) in ids[path]), (
            url
        )
    page.goto((site_path.parent / "notebooks/00_tour.html").as_uri())
    assert page.locator(".equation math").count() == 2
    expect(page.locator("details pre").first).to_be_hidden()
    page.goto((site_path.parent / "search.html").as_uri() + "?q=forgetting")
    expect(page.locator("#search-results")).to_contain_text("Domain adaptation")


@pytest.fixture
def lab_url(run, tmp_path):
    """The address of notebook 08, followed by notebook 12's widget, in a JupyterLab of this test's own."""
    notebook = nbformat.read(ROOT / "notebooks/08_inspect_games.ipynb", 4)
    parameters = f"jobs = 1\ncache = {str(run.store.root)!r}\nout = {str(run.folder)!r}"
    for cell in notebook.cells:
        cell.source = cell.source.replace("out = None", parameters)
    explorer = """from refgame_lib.emergent import studies, widget
arrays = studies.train_all(studies.CELLS, runs=2, episodes=40, seed=0, jobs=1)
widget.explorer(studies.transcripts(studies.CELLS, arrays))"""
    notebook.cells.append(nbformat.v4.new_code_cell(explorer))
    nbformat.write(notebook, tmp_path / "08.ipynb")
    preferences = {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }
    for name, values in preferences.items():
        path = tmp_path / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    token, environment = secrets.token_hex(), dict(os.environ)
    environment |= {"JUPYTER_CONFIG_DIR": tmp_path / "config", "JUPYTER_RUNTIME_DIR": tmp_path / "runtime"}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment | {"JUPYTER_TOKEN": token}) as server:
        try:
            wait_until(lambda: list(tmp_path.glob("runtime/jpserver-*.html")))
            address = json.loads(next(tmp_path.glob("runtime/jpserver-*.json")).read_text())["url"]
            yield f"{address}lab/tree/08.ipynb?token={token}"
        finally:
            server.terminate()


def test_the_widgets_in_jupyterlab(lab_url, run, page):
    rows = run.play("entity")
    example = biggest_repair(language.with_counts(run, rows.query("speaker == 'rsa'")))
    game = rows.query("context == @example.context").set_index(["speaker", "step"])
    page.goto(lab_url)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    for control in ("agents", "referent"):  # notebook 12's
        box = page.get_by_role("combobox", name=control).bounding_box()
        assert box["width"] > 100 and box["x"] + box["width"] < 900

    panel, letters = page.locator(".rg-exchange").first, page.locator(".rg-letters")
    expect(panel).to_contain_text(f"step {example['step']}:")
    expect(letters).to_have_text(example["caption"] + "$")
    page.get_by_role("spinbutton", name="α").fill("0")
    expect(letters).to_have_text(game.loc[("fixed", example["step"]), "caption"] + "$")
    expect(letters.locator(".rg-raised")).to_have_count(0)
    page.get_by_role("button", name="Previous", exact=True).click()
    page.get_by_role("combobox", name="speaker").select_option("rsa_lh")
    expect(panel).to_contain_text(f"RSA LH to LaymanTurn {game.loc[('rsa_lh', example['step'] - 1), 'turn']}")
    page.get_by_role("button", name="Explain the inspector's exchange").click()
    expect(letters).to_have_text(game.loc[("rsa_lh", example["step"] - 1), "caption"] + "$")

    prompt, second_image = page.locator(".rg-prompt"), page.get_by_role("button", name="Image 2")
    heard = []
    for step, answer in enumerate([second_image.dblclick, *[partial(page.keyboard.press, "2")] * 3], 1):
        expect(prompt).to_contain_text(f"step {step}.")
        heard += re.findall("“(.*)”", prompt.locator(".rg-caption").inner_text())
        answer()
    expect(prompt).to_contain_text("Turn 2, step 5. Right so far: 1 of 4")
    assert pd.read_parquet(run.folder / "played")["caption"].tolist() == heard

    shutil.rmtree(run.folder / "played")
    (run.folder / "played").touch()
    page.get_by_role("combobox", name="you").select_option("layman")
    expect(prompt).to_contain_text("unknown to the Layman")
    page.get_by_label("your caption").fill(MARKUP_TEXT)
    page.keyboard.press("Enter")
    expect(page.locator(".rg [role=status]")).to_contain_text(MARKUP_TEXT)
    expect(page.locator(".rg-error")).to_contain_text("Not saved")
    (run.folder / "played").unlink()
    page.get_by_role("button", name="Save again").click()
    expect(page.locator(".rg [role=status]")).to_have_text("The game is saved.")
    assert pd.read_parquet(run.folder / "played")["caption"].tolist() == [MARKUP_TEXT]
