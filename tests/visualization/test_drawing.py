from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import findSystemFonts

from relation_det.postprocess.graph import Entity, Relation, SceneGraph
from relation_det.visualization.attention import draw_attention
from relation_det.visualization.diagram import draw_diagram
from relation_det.visualization.layout import lay_out
from relation_det.visualization.picture import PALETTE, draw_graph
from relation_det.visualization.text import draw_label
from relation_det.visualization.video import video_writer

SVG = "{http://www.w3.org/2000/svg}"


def two_things(width, height, subject="person", predicate="ride"):
    left = Entity(1, subject, (0.1 * width, 0.3 * height, 0.4 * width, 0.9 * height))
    right = Entity(2, "horse", (0.6 * width, 0.3 * height, 0.9 * width, 0.9 * height))
    return SceneGraph(width, height).with_relations([Relation(left, predicate, right, 0.5, pair=1)])


@st.composite
def crowded_graphs(draw):
    places = draw(
        st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90)), min_size=1, max_size=12)
    )
    things = [Entity(at, "traffic light", (x, y, x + 9, y + 9)) for at, (x, y) in enumerate(places)]
    ends = st.sampled_from(things)
    edges = draw(
        st.lists(st.tuples(ends, st.sampled_from(["on", "in front of"]), ends), max_size=15)
    )
    return SceneGraph(960, 720).with_relations(Relation(*edge) for edge in dict.fromkeys(edges))


@given(crowded_graphs())
def test_every_label_is_on_the_canvas_and_covers_no_other(graph):
    anchors = {entity: np.array(entity.box[:2]) for entity in graph.entities}
    names, arrows = lay_out(graph, anchors, 960, 720, 15)
    assert set(names) == set(graph.entities)
    assert len(arrows) == len({(relation.subject, relation.object) for relation in graph})
    cover = np.zeros((720, 960), int)
    labels = [*names.values(), *(arrow.label for arrow in arrows)]
    for label in labels:
        cover[label.y : label.y + label.height, label.x : label.x + label.width] += 1
    assert np.count_nonzero(cover) == sum(label.width * label.height for label in labels)


@given(crowded_graphs())
def test_a_diagram_names_every_entity_and_predicate(graph):
    texts = [text.text for text in ElementTree.fromstring(draw_diagram(graph)).iter(f"{SVG}text")]
    assert {str(entity) for entity in graph.entities} <= set(texts)
    assert sum(text.count("in front of") for text in texts) == len(
        graph.filter(predicates="in front of")
    )


def test_labels_leave_a_small_object_in_view():
    person, helmet = (
        Entity(1, "person", (400, 100, 560, 700)),
        Entity(2, "helmet", (455, 95, 505, 130)),
    )
    graph = SceneGraph(960, 720).with_relations([Relation(person, "wear", helmet)])
    drawn = draw_graph(np.zeros((720, 960, 3), np.uint8), graph)
    assert drawn[105:125, 460:500].any(axis=2).mean() < 0.4  # the boxes' lines cross it


def test_markup_in_a_name_stays_text_in_the_diagram():
    drawing = ElementTree.fromstring(draw_diagram(two_things(9, 9, "<script>\x07", "a & b")))
    assert {"<script> 1", "a & b"} <= {text.text for text in drawing.iter(f"{SVG}text")}


@pytest.mark.parametrize(("width", "height"), [(128, 128), (1000, 700), (3000, 2000)])
def test_boxes_are_drawn_where_they_are_and_the_input_is_left_alone(width, height):
    picture = np.zeros((height, width, 3), np.uint8)
    drawn = draw_graph(picture, two_things(width, height))
    assert not picture.any()
    for x, colour in (0.25, PALETTE[0]), (0.75, PALETTE[1]):
        lower_edge = drawn[round(0.9 * drawn.shape[0]), round(x * drawn.shape[1])]
        assert lower_edge.tolist() == pytest.approx(colour, abs=12)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (20000, 3), (2, 5000)])
def test_labels_have_room_on_any_shape(width, height):
    drawn = draw_graph(np.zeros((height, width, 3), np.uint8), two_things(width, height))
    assert (drawn == PALETTE[0]).all(axis=2).sum() > 500


@pytest.mark.parametrize("letters", ["жы", "λΩ", "人马", "あカ", "사람", "شخ", "אד", "ếờ"])
def test_letters_of_other_scripts_get_their_own_shapes(letters):
    if letters[0] >= "あ" and not any("CJK" in path for path in findSystemFonts()):
        pytest.skip("no CJK font is installed, such as fonts-noto-cjk")

    def drawn(text):
        canvas = np.zeros((40, 60, 3), np.uint8)
        draw_label(canvas, text, (0, 0), 24, (255, 255, 255), (0, 0, 0))
        return canvas

    # A font without them would draw the same placeholder for both.
    for a, b in combinations(map(drawn, [*letters, "?", " "]), 2):
        assert (a != b).any()


def test_video_is_h264_that_keeps_times_and_colours():
    file, times = BytesIO(), [0, 0.2, 0.45, 3]
    with video_writer(file, 5) as add:
        for seconds in times:
            add(np.full((33, 51, 3), (200, 40, 90), np.uint8), seconds)
    file.seek(0)
    with av.open(file) as video:
        frames = list(video.decode(video=0))
        assert (video.streams.video[0].codec_context.name, frames[0].format.name) == (
            "h264",
            "yuv420p",
        )
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert frames[-1].to_ndarray(format="rgb24")[9, 9].tolist() == pytest.approx(
        [200, 40, 90], abs=5
    )


def test_attention_is_bright_where_the_relations_own_pair_looked():
    maps = np.zeros((2, 2, 6, 6))
    maps[:, 0, 0, 0] = maps[0, 1, 0, 5] = maps[1, 1, 0, 2] = 1
    relation = two_things(300, 300).relations[0]
    sheet = draw_attention(np.zeros((300, 300, 3), np.uint8), relation, {"subject": maps})
    top_row = sheet[-300:, :, 0][15]
    assert np.flatnonzero(top_row > 150)[[0, -1]] == pytest.approx([280, 304 + 130], abs=20)
    assert top_row[10:100].max() < 10
