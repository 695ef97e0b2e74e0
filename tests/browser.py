"""`make test-browser`: opens a report in Chromium, which it installs if need be."""

import shutil

import onnx
import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import dnnbench
from tests.isa import tools
from tests.peers.test_diff import network, quantized
from tests.report.test_model_summary import model_results
from tests.report.test_report import HOSTILE, save, swept_results

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-quic")


def find_browser():
    return shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The page, all that it asked for, and its errors."""
    folder = tmp_path_factory.mktemp("report")
    save(folder / "r.jsonl", swept_results())
    assert dnnbench("report", "r.jsonl", cwd=folder).code == 0
    tools.install([] if find_browser() else ["chromium"])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=QUIET)
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((folder / "report.html").as_uri())
        yield page, requests, errors
        browser.close()


def column(page, number):
    return page.locator(f"#results tbody td:nth-child({number})").all_inner_texts()


def test_it_stands_alone_and_shows_every_plot(opened):
    page, requests, errors = opened
    assert requests == [page.url] and errors == []
    boxes = [plot.bounding_box() for plot in page.locator("svg").all()]
    assert len(boxes) == 5 and all(box["width"] > 600 and box["height"] > 150 for box in boxes)


def test_names_stay_text(opened):
    page, _, _ = opened
    assert page.title() == "dnnbench report" and HOSTILE in column(page, 1)


def test_the_table_sorts_by_number_in_both_directions(opened):
    page, _, errors = opened
    for descending in (False, True):
        page.get_by_role("button", name="time ms").click()
        times = [float(text) for text in column(page, 8)]
        assert len(times) == 12 and times == sorted(times, reverse=descending)
    page.locator("#results").get_by_role("button", name="layer").click()
    assert column(page, 1)[-1] == "last mb1" and errors == []


def test_a_phone_needs_no_sideways_scrolling(opened):
    page, _, _ = opened
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_it_opens_with_its_answer_and_filters_rows(opened):
    page, _, errors = opened
    assert "native takes 39.0 ms" in page.locator("#answer .lead").first.inner_text()
    page.get_by_label("Filter rows").fill("LAST")
    assert page.locator("#results tbody tr:visible").count() == 4 and errors == []


def test_a_models_page_opens_with_its_answer_and_unfolds_its_profile(opened, tmp_path):
    save(tmp_path / "r.jsonl", model_results())
    assert dnnbench("report", "r.jsonl", cwd=tmp_path).code == 0
    page = opened[0].context.browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("h2").first.inner_text().startswith(HOSTILE)
    assert page.locator(".lead").first.inner_text().startswith("onnxruntime is fastest")
    page.get_by_text("Inside the model on onnxruntime").click()
    assert page.locator(".inside td:visible").first.inner_text() == HOSTILE
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_differences_page_has_both_plots_and_sorts_its_layers(opened, write, tmp_path):
    model = onnx.load(network(outlier=40))
    model.graph.node[4].name = HOSTILE
    onnx.save(model, "f32.onnx")
    command = "diff", "f32.onnx", quantized("dynamic"), "--max-ms-per-prb=5", "-o", "d.html"
    assert dnnbench(*command).code == 0
    page, errors = opened[0].context.browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "d.html").as_uri())
    assert page.locator("svg").count() == 2 and page.title() == "dnnbench diff"
    for _ in range(2):
        page.get_by_role("button", name="own error").click()
    assert column(page, 1)[0] == HOSTILE and errors == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
