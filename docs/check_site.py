"""The built manual works in a real browser. `nox -s docs` builds it, and then runs these tests."""

import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

DOCS = Path(__file__).parent
PAGES = ["" if path.stem == "index" else f"{path.stem}/" for path in sorted(DOCS.glob("*.md"))]


@pytest.fixture(scope="module")
def site():
    handler = partial(SimpleHTTPRequestHandler, directory=DOCS.parent / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, site):
    """A tab that fails its test if it asks another host for anything, or if anything breaks."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context(base_url=site) as context:
        context.route(lambda url: not url.startswith(site), refuse)
        context.on("response", lambda found: found.status < 400 or faults.append(found.url))
        context.on("weberror", lambda found: faults.append(found.error))
        yield context.new_page()
    assert faults == []


@pytest.mark.parametrize("path", PAGES)
def test_a_page_loads_whole_from_the_site_alone_and_fits_a_phone(page, path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("blockquote blockquote").count() == 0, "an example is not shown as code"


def search(page, words):
    """The links to the results, best first."""
    page.goto("")
    page.locator(".md-search button").first.click()
    page.get_by_role("combobox").fill(words)
    return page.locator("ol a[href*='?h=']")


@pytest.mark.parametrize(
    ("words", "path"),
    [
        ("safe_threshold", "uncertainty/"),
        ("padding", "recipes/"),
        ("misclassified", "failures/"),
        ("--html", "plots/"),
        ("--truth-file", "files/"),
    ],
)
def test_search_leads_to_the_page_and_marks_the_words(page, words, path):
    search(page, words).and_(page.locator(f"[href*='/{path}']")).first.click(timeout=30_000)
    expect(page.locator(".md-content mark").first).to_be_visible()


@pytest.mark.parametrize("name", ["confusion", "score", "ConfusionMatrix.recall"])
def test_search_puts_the_entry_of_a_name_first(page, name):
    first = search(page, name.split(".")[-1]).first
    expect(first).to_have_attribute("href", re.compile(rf"#tallymark\.{name}$"), timeout=30_000)


def test_the_theme_follows_the_system(page):
    page.goto("")
    for system, scheme in (("dark", "slate"), ("light", "default")):
        page.emulate_media(color_scheme=system)
        expect(page.locator("body")).to_have_attribute("data-md-color-scheme", scheme)
        page.reload()
        expect(page.locator("body")).to_have_attribute("data-md-color-scheme", scheme)


@pytest.mark.parametrize("path", ["tutorial/", "api/"])
def test_examples_are_highlighted(page, path):
    page.goto(path)
    colour = "element => getComputedStyle(element).color"
    example = page.locator(".highlight code", has_text=">>>").filter(has=page.locator(".s2")).first
    assert example.locator(".s2").first.evaluate(colour) != example.evaluate(colour)
