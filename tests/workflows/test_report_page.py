"""The page in a real browser."""

import shutil
from collections import Counter

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from relation_det import Predictor
from relation_det.visualization.report import Entry, render_report
from relation_det.workflows.predict import predict
from tests.inference.scenes import (
    BLUE_BOX,
    RED_BOX,
    paint,
    passing_block,
    save,
    scene_graph_file,
    write_video,
)


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path, ready="#triplets > *"):
        self.driver.get(path.as_uri())
        self.wait(lambda: self.all(ready))

    def wait(self, condition):
        WebDriverWait(self.driver, 20, poll_frequency=0.05).until(lambda _: condition())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def set(self, id_, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.run(script, self.all(f"#{id_}")[0], value)

    def boxes(self):
        """The overlay's boxes, in pixels of the 160 pixel wide picture under it."""
        under = self.all("#media > *")[0].rect
        scale = 160 / under["width"]
        script = """return arguments[0].map((box) =>
            ["x", "y", "width", "height"].map((name) => box[name].baseVal.value))"""
        assert self.all("#overlay")[0].rect == pytest.approx(under, abs=1)
        return [
            tuple(round(side * scale) for side in (x, y, x + width, y + height))
            for x, y, width, height in self.run(script, self.all("#overlay .box"))
        ]


@pytest.fixture(scope="module")
def browser():
    if not (driver_path := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,900":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")  # the page must work offline
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver


@pytest.fixture
def page(browser):
    browser.get_log("browser")
    return Page(browser)


@pytest.fixture
def report(page, blocks, tmp_path):
    """Opens the page of an input. It must raise no error and miss no file."""
    yield lambda source: page.open(predict(Predictor(), [source], tmp_path / "out #1").main_file)
    assert page.driver.get_log("browser") == []


def test_hover_slider_and_search(page, report, tmp_path):
    green_box = (60, 20, 90, 50)
    save(tmp_path / "in/first.png", paint(red=RED_BOX, green=green_box, blue=BLUE_BOX))
    save(tmp_path / "in/second.png")
    report(tmp_path / "in")
    assert page.texts("#triplets li")[2] == "green 2 left of blue 30.90"
    assert page.boxes() == [RED_BOX, green_box, BLUE_BOX]

    webdriver.ActionChains(page.driver, duration=0).move_to_element(page.all("li")[2]).perform()
    assert page.boxes() == [green_box, BLUE_BOX]
    webdriver.ActionChains(page.driver, duration=0).move_to_element(page.all("h1")[0]).perform()
    assert len(page.boxes()) == 3

    for slider, count in (1, 0), (0.3, 5):
        page.set("score", slider)
        assert len(page.all("#triplets li")) == count
    page.set("search", "GREEN left")
    assert (len(page.all(".entry")), len(page.all("#triplets li"))) == (1, 2)
    page.set("search", "second")
    page.wait(lambda: page.boxes() == [RED_BOX, BLUE_BOX])
    assert page.texts("#name") == ["second.png"]


def test_markup_in_names_shows_as_text(page, report, blocks, tmp_path):
    markup = "</script><img src=x onerror=alert(1)>\u2028'\""
    blocks.vocabulary.thing_classes[0] = blocks.vocabulary.predicate_classes[0] = markup
    save(tmp_path / "in/<script> #%20.png")
    (tmp_path / "in/<b>.png").touch()
    report(tmp_path / "in")
    assert page.texts("#name") == ["<script> #%20.png"]
    assert page.texts("#triplets bdi")[:2] == [f"{markup} 1", markup]
    assert "<b>.png" in page.texts("#notes p")[0]
    assert not page.all("b, img[src=x]")
    page.wait(lambda: page.all("#diagram")[0].get_property("naturalWidth"))


def test_ground_truth_shows_hits_and_kinds_of_miss(page, report, tmp_path):
    save(tmp_path / "a.png")
    relations = [
        (5, "red", RED_BOX, "Left_Of", "blue", BLUE_BOX),
        (5, "green", RED_BOX, "above", "blue", BLUE_BOX),
        (5, "red", (0, 90, 20, 110), "above", "blue", BLUE_BOX),
    ]
    report(scene_graph_file(tmp_path / "truth.json", [{"id": 5, "file_name": "a.png"}], relations))
    assert page.texts("#truth li > :last-child") == ["found", "missed: class", "missed: box"]
    assert page.texts("#totals") == ["1 found · 1 missed: class · 1 missed: box"]
    page.set("score", 0)
    assert page.texts("#triplets li > :last-child") == ["✓ 0.90", "✗ 0.20"]


def test_the_video_plays_and_the_timeline_leads_it(page, report, tmp_path):
    report(write_video(tmp_path / "a.mp4", passing_block(12), fps=5))
    assert page.texts(".interval") == ["red 1 left of blue 2", "red 1 above blue 2"]
    [video] = page.all("video")
    page.wait(lambda: video.get_property("readyState") >= 2)
    page.all(".interval > span")[1].click()
    page.wait(lambda: page.texts("#triplets li") == ["red 1 above blue 20.20"])
    assert page.boxes()[0] == (80, 10, 105, 40)
    page.run("arguments[0].play()", video)
    page.wait(lambda: video.get_property("ended"))
    assert page.boxes()[0] == (110, 10, 135, 40)


def test_5000_photos_stay_quick(page, tmp_path):
    triplets = {f"person {at} near horse": 0.5 for at in range(10)}
    entries = [Entry(at, f"{at}.jpg", False, {}, triplets, Counter(found=1)) for at in range(5000)]
    (tmp_path / "index.html").write_text(render_report(entries, []), encoding="utf-8")
    page.open(tmp_path / "index.html", ready=".entry")
    assert len(page.all("body *")) < 500
    before = page.run("return performance.now()")
    page.set("search", "4999.jpg")
    assert page.run("return performance.now()") - before < 2000
    assert page.texts("#count") == ["1 of 5000 shown"]
