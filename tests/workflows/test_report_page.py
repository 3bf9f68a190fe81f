"""The page in a real browser."""

import json
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from selenium.webdriver import Keys

from relation_det import Predictor
from relation_det.structures import Detections, Relations
from relation_det.visualization.report import Entry, render_report
from relation_det.workflows.predict import predict
from tests.inference.scenes import (
    BLUE_BOX,
    RED_BOX,
    BlockModel,
    calibration,
    make_pairs,
    paint,
    passing_block,
    save,
    scene_graph_file,
    write_video,
)

GREEN_BOX = 60, 20, 90, 50
ALL_THREE = paint(red=RED_BOX, green=GREEN_BOX, blue=BLUE_BOX)


@pytest.fixture
def report(page, blocks, tmp_path):
    """Opens the page of an input. It must raise no error and miss no file."""

    def open_report(source, settings=None, **options):
        summary = predict(Predictor(**settings or {}), [source], tmp_path / "out #1", **options)
        page.open(summary.main_file)
        return json.loads(summary.main_file.with_name("graphs.json").read_bytes())["images"]

    yield open_report
    assert page.driver.get_log("browser") == []


def unsure(model, batch):
    """As a real model: near copies of each box, rival classes, and scores of all sizes."""
    random = np.random.default_rng(zlib.crc32(batch[0]["image"].numpy().tobytes()))
    corners, classes = random.uniform(0, 80, (6, 2)), random.integers(0, 3, 6)
    boxes = np.hstack([corners, corners + random.uniform(12, 38, (6, 2))])

    def guess(at):
        name = classes[at] if random.random() < 0.8 else random.integers(3)
        return name, (boxes[at] + random.uniform(0, 2, 4)).tolist()

    ends = (random.choice(6, 2, replace=False) for _ in range(9))
    rows = [(*guess(s), *guess(o), (random.random(2) ** 2).tolist()) for s, o in ends]
    names = model.vocabulary.thing_classes
    relations = Relations.from_instances(make_pairs(rows, (120, 160)), names)
    scores = random.random(6)
    confidences = random.random(len(relations.detections))
    detected = Detections(boxes, scores, classes, names)
    return [replace(relations, detected=detected, confidences=confidences)], None


# What the list, the picture and the diagram show of each address; in a video, at a time.
READ_ALL = """
const [places, done] = arguments;
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((each) => each.textContent);
const until = async (isSo) => { while (!isSo()) await new Promise((go) => setTimeout(go)); };
(async () => {
  const seen = [];
  for (const [number, seconds] of places) {
    location.hash = `#${number}${location.hash.replace(/^#\\d*/, "")}`;
    await until(() => view.entry.number === number && view.frame);
    if (seconds !== null) {
      await until(() => all("video")[0].readyState);
      all("video")[0].currentTime = seconds + 0.01;
      await until(() => Math.abs(view.frame.at - seconds) < 0.01);
    }
    const scale = 160 / all("#overlay")[0].getBoundingClientRect().width;
    seen.push({
      listed: texts("#triplets .row > :first-child"),
      names: ["#overlay", "#diagram"].map((root) => texts(`${root} .name`).sort()),
      predicates: ["#overlay", "#diagram"].map((root) =>
        texts(`${root} .predicate`).flatMap((text) => text.split(", ")).sort()),
      boxes: all("#overlay .box").map(({ x, y, width, height }) => [x, y, width, height].map(
        (side) => side.baseVal.value * scale)),
    });
  }
  done(seen);
})();
"""


def assert_shows(page, images, places):
    for seen, image in zip(page.driver.execute_async_script(READ_ALL, places), images, strict=True):
        names = {each["id"]: f"{each['name']} {each['id']}" for each in image["entities"]}
        relations = image["relations"]
        assert seen["listed"] == [
            f"{names[each['subject']]} {each['predicate']} {names[each['object']]}"
            for each in relations
        ]
        assert seen["names"] == [sorted(names.values())] * 2
        assert seen["predicates"] == [sorted(each["predicate"] for each in relations)] * 2
        boxes = np.reshape([each["box"] for each in image["entities"]], (-1, 4))
        boxes[:, 2:] -= boxes[:, :2]
        np.testing.assert_allclose(np.reshape(seen["boxes"], (-1, 4)), boxes, atol=0.1)


@pytest.mark.parametrize(("measure", "count"), [("precision", 53), ("min_score", 6)])
def test_at_each_slider_position_it_shows_what_a_run_there_writes(
    page, report, blocks, tmp_path, monkeypatch, measure, count
):
    monkeypatch.setattr(BlockModel, "predict", unsure)
    blocks.calibration = calibration(above=1.5, left_of=0.8)
    for number in range(count):
        save(tmp_path / f"in/{number:02}.png", paint(red=(number, 0, number + 9, 9)))
    cap = {"max_relations": 6}
    images = report(tmp_path / "in", cap | ({"min_score": 0.333} if measure == "min_score" else {}))
    places = [(number, None) for number in range(1, count + 1)]
    assert_shows(page, images, places)
    assert page.texts(".entry[aria-current=true] span")[0].startswith(f"{count - 1:02}.png")
    page.all("#automatic")[0].click()
    assert_shows(page, images[-6:], places[-6:])
    for position in 0.1, 0.6, 0.9:
        page.set("score", position)
        least = position if measure == "precision" else position**2
        graphs = map(Predictor(**cap, **{measure: least}), sorted(tmp_path.glob("in/*"))[-9:])
        assert_shows(page, [graph.to_dict() for graph in graphs], places[-9:])
    page.all("#automatic")[0].click()
    assert_shows(page, images[:6], places[:6])


def test_photos_beside_a_video_with_its_timeline(page, report, tmp_path):
    frames = passing_block(14)
    frames[3] = paint(red=(30, 10, 55, 40))  # blue is missed
    save(tmp_path / "in/a.png")
    write_video(tmp_path / "in/b.mp4", frames, fps=5)
    save(tmp_path / "in/c.png", paint(red=RED_BOX))
    images = report(tmp_path / "in", {"precision": 0.1}, alerts="red not left of blue")
    assert_shows(page, [images[0], images[-1]], [(1, None), (3, None)])
    assert page.texts("#alerts li") == ["red 1 not left of bluealert"]
    assert_shows(page, images[1:-1], [(2, image["time"]) for image in images[1:-1]])

    assert page.texts(".ticks span") == ["0 s", "0.5 s", "1 s", "1.5 s", "2 s", "2.5 s"]
    rows = ["alert red 1 not left of blue", "red 1 left of blue 2", "red 1 above blue 2"]
    assert page.texts(".interval") == rows
    assert [bar.get_attribute("title") for bar in page.all("#timeline .bar")[:4]] == [
        "2.0 s to 2.8 s",
        "0.0 s to 0.6 s",
        "bridged: 0.6 s to 0.8 s",
        "0.8 s to 1.6 s",
    ]
    page.set("score", 0.5)
    assert page.texts(".interval") == rows[:2]
    page.all(".interval")[0].send_keys(Keys.ENTER)
    page.wait(lambda: page.boxes() == [(100, 10, 125, 40), BLUE_BOX])
    assert (len(page.all("#alerts li")), page.all("#triplets li")) == (1, [])
    [video] = page.all("video")
    page.run("arguments[0].play()", video)
    page.wait(lambda: video.get_property("ended"))
    assert page.boxes()[0] == (130, 10, 155, 40)
    page.set("search", "alert")
    assert page.texts("#count") == ["2 of 3 shown"]


def test_a_labelled_video(page, report, tmp_path):
    images, relations = [], []
    for at, frame in enumerate(passing_block(4)):
        save(tmp_path / f"{at}.png", frame)
        images.append({"id": at, "file_name": f"{at}.png", "video_id": 1, "frame_id": 10 * at})
        red = (10 * at, 10, 10 * at + 25, 40) if at < 3 else (0, 90, 9, 99)
        relations.append((at, "red", red, "Left_Of", "blue", BLUE_BOX))
    written = report(scene_graph_file(tmp_path / "truth.json", images, relations))
    for at, truth in (1, "red 1 Left_Of blue 2found"), (3, "red A Left_Of blue 2missed: box"):
        assert_shows(page, [written[at]], [(1, at / 5)])
        assert page.texts("#truth li") == [truth]
    assert page.all(".interval .bar")[0].get_attribute("title") == "0.0 s to 0.8 s"


def test_both_lists_name_an_entity_alike_and_explain_where_they_differ(page, report, tmp_path):
    save(tmp_path / "a.png")
    relations = [
        (5, "green", RED_BOX, "above", "blue", (0, 0, 9, 9)),
        (5, "red", RED_BOX, "Left_Of", "blue", BLUE_BOX),
    ]
    truth = scene_graph_file(tmp_path / "truth.json", [{"id": 5, "file_name": "a.png"}], relations)
    report(truth)
    assert page.texts("#truth li") == [
        "green A above blue Bmissed: box",
        "red 1 Left_Of blue 2found",
    ]
    chips = page.all("#triplets .chip") + page.all("#truth .chip")
    colours = [chip.value_of_css_property("background-color") for chip in chips]
    assert colours[:2] == colours[4:] and not set(colours[:2]) & set(colours[2:4])
    assert page.texts("#totals") == ["1 missed: box · 1 found"]
    page.set("score", 0)
    assert page.texts("#triplets .row > :last-child") == ["✓ 0.90", "✗ 0.20"]
    page.set("score", 1)
    assert "not in the graph above" in page.texts("#truth li")[1]
    page.set("search", "green")
    assert (page.texts("#count"), len(page.all("#truth li"))) == (["1 of 1 shown"], 1)

    # The benchmark keeps a pair's best predicate, and the graph keeps both.
    relations = [(5, "red", RED_BOX, "above", "blue", BLUE_BOX)]
    report(scene_graph_file(truth, [{"id": 5, "file_name": "a.png"}], relations), {"precision": 0})
    assert page.texts("#triplets .found") == ["✓ "]
    assert "missed: predicateThe graph above has it" in page.texts("#truth li")[0]


def test_search(page, report, blocks, tmp_path):
    blocks.vocabulary.thing_classes[:] = "person", "bus", "shirt"
    blocks.vocabulary.predicate_classes[:] = "wear", "sit on"
    save(tmp_path / "in/first.png", paint(red=RED_BOX, green=GREEN_BOX))
    save(tmp_path / "in/IMG_0042.png")
    save(tmp_path / "in/third.png", paint(blue=BLUE_BOX))
    report(tmp_path / "in")
    for words, shown in {
        "person wears a shirt": "1 of 3 shown",
        "SHIRTS wearing": "1 of 3 shown",
        "<person, wear, shirt>": "1 of 3 shown",
        "<shirt, wear, person>": "0 of 3 shown",
        "buses": "1 of 3 shown",
        "shirt": "2 of 3 shown",
        "shir": "0 of 3 shown",
        "third": "1 of 3 shown",
        "042": "1 of 3 shown",
        "sitting on": "0 of 3 shown, then 1 that match below the slider",
    }.items():
        page.set("search", words)
        assert page.texts("#count") == [shown], words
    page.wait(lambda: page.all("#remark button"))
    page.all("#remark button")[0].click()
    assert page.texts("#triplets .row > :first-child") == ["person 1 sit on shirt 2"]
    assert page.texts("#diagram .predicate") == ["sit on"]

    forms = "ride rides riding|carry carries carrying|has have having|hold holds holding|use using"
    forms += "|glass glasses|box boxes|lying lie|face faces facing|cover covering|pull pulling|hat"
    forms += "|hate|plan|plane planes|shoe shoes|horse horses|drive driving|fly flying|ski skis|sky"
    script = "return arguments[0].map((some) => [...new Set(wordsOf(some))])"
    stems = page.run(script, forms.split("|"))
    assert [some for some in stems if len(some) > 1] == []
    assert len({stem for [stem] in stems}) == len(stems)


def test_going_back_restores_the_search_the_slider_and_the_lists(page, report, tmp_path):
    save(tmp_path / "in/a.png")
    save(tmp_path / "in/b.png", ALL_THREE)
    report(tmp_path / "in")

    def state():
        controls = [page.all(f"#{id_}")[0].get_property("value") for id_ in ("search", "score")]
        return controls, page.texts("#name, #count, #triplets li"), page.all("#automatic:checked")

    states = [state()]
    for control, keys in ("score", Keys.PAGE_DOWN * 4), ("search", "green above"):
        page.all(f"#{control}")[0].send_keys(keys)
        page.wait(lambda: page.all("#triplets li"))
        states.append(state())
    assert states[2][1] == ["1 of 2 shown", "b.png", "green 2 above blue 30.20"]
    for earlier in states[1::-1]:
        page.driver.back()
        page.wait(lambda: state() == earlier)  # noqa: B023


def test_rows_light_up_by_pointer_and_by_keyboard(page, report, tmp_path):
    save(tmp_path / "in/a.png", ALL_THREE)
    save(tmp_path / "in/b.png")
    report(tmp_path / "in")
    assert page.boxes() == [RED_BOX, GREEN_BOX, BLUE_BOX]
    page.press(Keys.TAB, Keys.ENTER, Keys.TAB, Keys.TAB)
    assert page.boxes() == [RED_BOX, BLUE_BOX]
    page.press(Keys.ENTER, "/")
    assert page.boxes() == [RED_BOX, BLUE_BOX]
    assert page.driver.switch_to.active_element == page.all("#search")[0]
    page.press(Keys.ESCAPE)
    assert len(page.boxes()) == 3

    third = page.all("#triplets .row")[2]
    for action, count in (page.point_at, 3), (lambda row: row.click(), 2):
        action(third)
        assert page.boxes() == [GREEN_BOX, BLUE_BOX]
        page.point_at(page.all("h1")[0])
        assert len(page.boxes()) == count
    page.press(Keys.RIGHT)
    page.wait(lambda: page.texts("#name") == ["b.png"])


# The least ratio of WCAG 2 between any text and what lies behind it.
LEAST_CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
  .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
  .reduce((sum, value, at) => sum + value * [0.2126, 0.7152, 0.0722][at], 0.05);
const behind = (element) => {
  const colour = getComputedStyle(element).backgroundColor;
  return colour.startsWith("rgba") ? behind(element.parentElement) : colour;
};
const elements = [...document.querySelectorAll("body :not(svg *, script, :empty)")];
return Math.min(...elements.map((each) => {
  const [a, b] = [getComputedStyle(each).color, behind(each)].map(light);
  return Math.max(a / b, b / a);
}));
"""


def test_on_a_phone_the_picture_stays_in_view_and_all_can_be_read(page, report, tmp_path):
    phone = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    small = 70, 4, 84, 12
    save(tmp_path / "a.png", paint(red=RED_BOX, green=small, blue=BLUE_BOX))
    relations = [(5, "red", RED_BOX, name, "blue", BLUE_BOX) for name in ("Left_Of", "above")] * 6
    images = [{"id": 5, "file_name": "a.png"}]
    report(scene_graph_file(tmp_path / "truth.json", images, relations), {"precision": 0})
    page.run("scrollTo(0, 1e5)")
    script = (
        "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect())"
    )
    [picture] = page.run(script, "#stage")
    assert page.run("return scrollY") > 400
    assert page.run("return document.documentElement.scrollWidth") == 360
    assert 0 <= picture["top"] < picture["bottom"] < 320

    box = page.run(script, "#overlay .box")[page.boxes().index(small)]
    for label in page.run(script, "#overlay .plate"):
        across = min(box["right"], label["right"]) - max(box["left"], label["left"])
        assert min(across, min(box["bottom"], label["bottom"]) - max(box["top"], label["top"])) <= 1
    for scheme in "dark", "light":
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        assert page.run(LEAST_CONTRAST) >= 4.5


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
    assert page.texts("#diagram .predicate") == [markup]


def test_5000_photos_stay_quick(page, blocks, tmp_path):
    levels = {("person", f"near {at}", "horse"): 0.5 for at in range(40)}
    entries = [Entry(at, f"{at}.jpg", False, {}, levels, Counter(found=1)) for at in range(5000)]
    text = render_report(entries, [], Predictor().threshold())
    (tmp_path / "index.html").write_text(text, encoding="utf-8")
    page.open(tmp_path / "index.html", ready=".entry")
    assert len(page.all("body *")) < 500
    page.set("search", "4999.jpg")
    assert page.texts("#count") == ["1 of 5000 shown"]
