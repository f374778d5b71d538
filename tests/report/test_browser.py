"""The page in a real browser: on a desk, on a phone, in the dark and on paper."""

import io
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread

import tallymark

HOSTILE = '"></td></svg></script><img/src=x/onerror=hacked=1>$x$'
PHONE = {"width": 390, "height": 844}
RULES = "accuracy>=0.99", "macro_f1>=0.99", "mcc>=0.99", "kappa>=0.99", "accuracy>0"


def needed(found, name):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


@pytest.fixture(scope="module")
def browser():
    path = needed(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ModuleNotFoundError:
        needed(None, "Playwright")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pages")
    # Class i has i + 1 rows, and half of them are taken for the next class.
    truth = np.repeat(np.arange(200), np.arange(200) + 1)
    wrong = np.arange(len(truth)) % 2
    names = np.array([*map(str, range(199)), HOSTILE])
    many = {"truth": names[truth], "predicted": names[(truth + wrong) % 200]}
    many["site"] = [f"site {i % 9}" if i % 9 else HOSTILE for i in range(len(truth))]
    truth = random.integers(2, size=2400)
    models = [f"experiments/distilbert_{x}_warmup500_batch32" for x in ("poor", "fair", "winner")]
    models[0] += HOSTILE
    few = {
        name: (0.5 + (truth - 0.5) * (i + 1) / 5 + random.normal(0, 0.2, 2400)).clip(0, 1)
        for i, name in enumerate(models)
    }
    few |= {
        "truth": np.array([HOSTILE, "猫"])[truth],
        "fold": [f"Fold{i % 7}" for i in range(2400)],
    }
    reports = {
        "classes": tallymark.score(many, by="site", title=HOSTILE),
        "models": tallymark.score(few, scores={"猫": models}, title=HOSTILE),
        "rules": tallymark.score(few, scores={HOSTILE: models}, by="fold", require=RULES),
    }
    # Accuracies of 7/10, 10/21 and 1/20,000, which is written with an exponent.
    groups = {"Cézanne": (7, 10), "Hammershøi": (10, 21), "Turner": (1, 20_000)}
    groups |= dict.fromkeys("wxyz", (3, 4))
    rows = [
        (artist, i % 10, (i + (i >= right)) % 10)
        for artist, (right, total) in groups.items()
        for i in range(total)
    ]
    artists = dict(zip(("artist", "truth", "predicted"), np.array(rows).T, strict=True))
    reports["artists"] = tallymark.score(artists, by="artist", require="accuracy>=0.9")
    for name, report in reports.items():
        report.to_html(folder / f"{name}.html")
    return folder


@pytest.fixture
def visit(browser, pages):
    """Open a page. After the test, nothing may have run, failed or been asked for."""
    opened, faults = [], []

    def visit(name, **options):
        address, page = (pages / f"{name}.html").as_uri(), browser.new_page(**options)
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda x: x.url == address or faults.append(x.url))
        page.goto(address)
        opened.append(page)
        return page

    yield visit
    for page in opened:
        found = page.evaluate("[window.hacked, document.images.length, document.scripts.length]")
        page.close()
        assert (found, faults) == ([None, 0, 1], [])


def names(table):
    return table.locator("tbody tr:visible td:first-child").all_text_contents()


def test_the_filter_finds_any_class_and_its_mistakes(visit):
    classes = visit("classes").locator(".classes")
    assert len(names(classes)) == 20
    classes.get_by_label("Find a class").fill(" 19")
    found = names(classes)
    assert (found[0], {*found}) == ("19", {str(i) for i in range(199) if "19" in str(i)})
    assert "taken for 20 (10)" in classes.locator("tbody tr").first.inner_text()
    assert classes.locator("output").inner_text() == "11 of 200"
    classes.get_by_label("Find a class").fill("<IMG")
    assert names(classes) == [HOSTILE]
    classes.get_by_label("Find a class").fill("")
    classes.get_by_text("Show all 200").click()
    assert len(names(classes)) == 200


def test_the_filter_finds_a_group(visit):
    groups = visit("classes").locator(".groups")
    for typed, found in (("E 7", ["site 7"]), (HOSTILE, [HOSTILE]), (".*", [])):
        groups.get_by_label("Find a group").fill(typed)
        assert names(groups) == found


def test_sorting_takes_in_the_rows_out_of_sight_and_keeps_the_filter(visit):
    classes = visit("classes").locator(".classes")
    support = classes.get_by_role("button", name="support")
    support.click()
    assert names(classes)[:3] == ["0", "1", "2"]
    support.press("Enter")
    assert names(classes)[:3] == [HOSTILE, "198", "197"]
    classes.get_by_label("Find a class").fill("8")
    classes.get_by_role("button", name="class").click()
    assert names(classes)[:4] == ["8", "18", "28", "38"]


def test_a_column_of_sentences_sorts_its_figures_by_value(visit):
    checks = visit("artists").locator(".checks")
    checks.get_by_role("button", name="found").click()
    found = checks.locator("tbody td:last-child").all_text_contents()
    assert {"0.7", "0.47619", "5e-05"} <= set(found)
    assert found == sorted(found, key=float)


def test_the_filter_ignores_accents(visit):
    groups = visit("artists").locator(".groups")
    for typed, found in (("cezanne", "Cézanne"), ("CÉZ", "Cézanne"), ("shoi", "Hammershøi")):
        groups.get_by_label("Find a group").fill(typed)
        assert names(groups) == [found]


def test_showing_all_rows_moves_the_focus_to_the_first_new_one(visit):
    classes = visit("classes").locator(".classes")
    classes.get_by_text("Show all 200").press("Enter")
    assert classes.locator("tr:focus td:first-child").all_text_contents() == [names(classes)[20]]


@pytest.mark.parametrize("name", ["artists", "models"])
def test_a_phone_keeps_columns_of_figures_apart(visit, name):
    gaps_in_ems = """cells => cells.flatMap(cell => {
        const [left, right] = [cell.previousSibling, cell].map(element => {
            const range = document.createRange();
            range.selectNodeContents(element);
            return range.getBoundingClientRect();
        });
        const em = parseFloat(getComputedStyle(cell).fontSize);
        return left.width && right.width && right.top < left.bottom
            ? (right.left - left.right) / em : [];
    })"""
    page = visit(name, viewport={"width": 360, "height": 800})
    assert min(page.locator("td + td").evaluate_all(gaps_in_ems)) >= 0.6


@pytest.mark.parametrize("name", ["classes", "models", "rules"])
def test_a_phone_never_scrolls_sideways(visit, name):
    assert visit(name, viewport=PHONE).evaluate("document.documentElement.scrollWidth") == 390


def test_a_phone_shows_the_winner_at_once_and_curves_that_can_be_read(visit):
    page = visit("models", viewport=PHONE)
    winner = page.locator("tbody tr").first
    assert re.search(r"(?s)winner.*best", winner.inner_text())
    box = winner.get_by_text("best").bounding_box()
    assert (box["x"] + box["width"] <= 390, box["y"] + box["height"] <= 844) == (True, True)
    heights = [plot.bounding_box()["height"] for plot in page.locator("svg").all()]
    assert (len(heights), min(heights) > 300) == (14, True)
    assert page.locator("svg text", has_text="猫").count() >= 3


def contrast(element):
    """The darkest and the lightest of what is drawn, by the measure of WCAG 2."""
    pixels = imread(io.BytesIO(element.screenshot()))[4:-4, 4:-4, :3]
    linear = np.where(pixels <= 0.04045, pixels / 12.92, ((pixels + 0.055) / 1.055) ** 2.4)
    light = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    ground = np.median(light)
    return ground < 0.25, max(light.max() / ground, ground / light.min())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_on_every_colour_and_in_plots(visit, scheme):
    page = visit("models", color_scheme=scheme, device_scale_factor=2)
    label = page.locator("svg text", has_text="false positive rate").first
    legend = page.locator("svg text", has_text="AUC").first
    cells = page.locator(".matrix").first.locator("td[style*=background]").all()
    for element in (page.locator("h1"), label, legend, page.get_by_text("worse").first, *cells):
        dark, ratio = contrast(element)
        assert (dark, ratio >= 4.5) == (scheme == "dark", True)


def printed(page, tool, *options):
    command = [needed(shutil.which(tool), tool), *options]
    return subprocess.run(
        command, input=page.pdf(format="A4"), capture_output=True, check=True
    ).stdout


def test_paper_has_every_failure_whole_figures_and_the_colours(visit):
    page = visit("rules", color_scheme="dark")
    text = printed(page, "pdftotext", "-layout", "-", "-").decode()
    assert re.match(
        r"\s*Classifier report\s(?s:.*?)Requirements: 96 of 120 checks failed\s.*\s+outcome +rule",
        text,
    )
    assert len(re.findall("FAIL", text)) == 4 + 96
    supports = page.locator(".classes tbody td:nth-child(5)").all_text_contents()
    assert len(supports) == 6
    assert all(re.search(rf" {support} .*taken for", text) for support in supports)
    red, _, blue = imread(
        io.BytesIO(printed(page, "pdftoppm", "-png", "-r", "40", "-l", "1", "-"))
    ).T
    assert (np.median(red), (red > blue + 0.2).sum() > 200) == (1, True)


@pytest.mark.parametrize("name", ["classes", "models", "rules"])
def test_no_table_is_wider_than_paper(visit, name):
    page = visit(name, viewport={"width": 688, "height": 1000})  # A4 less its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 688
    assert page.locator("tr:visible").count() == page.locator("tr").count()


def test_right_to_left_labels_leave_their_neighbours_in_order(browser):
    one, two = "שלוש", "ארבע"
    page = browser.new_page()
    page.set_content(tallymark.score({"truth": [one, one, two], "predicted": [one] * 3}).to_html())
    first, second = (x.bounding_box()["x"] for x in page.locator("li bdi").all())
    assert first < second
    assert page.locator(".classes td:last-child bdi").all_text_contents() == [one]
    page.close()


def test_ten_models_fit_a_phone_and_paper_says_which_are_folded_away(browser):
    random = np.random.default_rng(0)
    table = {name: random.integers(2, size=3000) for name in ("truth", *"abcdefghij")}
    page = browser.new_page(viewport=PHONE)
    page.set_content(tallymark.score(table, predicted=[*"abcdefghij"]).to_html())
    box = page.get_by_text("rows lost").bounding_box()
    assert box["x"] + box["width"] <= 390 - 12
    assert printed(page, "pdftotext", "-", "-").decode().count("is folded away") == 7
    page.close()
