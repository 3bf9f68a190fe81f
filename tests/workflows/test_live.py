"""Live input, from a server on loopback and from a stand-in for a camera."""

import base64
import gc
import io
import json
import socket
import threading
import time
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from relation_det import InputError, Predictor
from relation_det.cli.main import main
from relation_det.data.live import LiveSource, read_live
from tests.inference.scenes import BLUE_BOX, RED_BOX, BlockModel, paint

PASSWORD = "s3cr3t"
LONE, BOTH = paint(red=RED_BOX), paint(red=RED_BOX, blue=BLUE_BOX)
OURS = [tracemalloc.Filter(True, "*/relation_det/*")]


class Camera(BaseHTTPRequestHandler):
    """Motion JPEG of `server.picture`, for as long as that is not None."""

    def do_GET(self):
        wanted = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {wanted}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            return self.end_headers()
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        while (picture := self.server.picture) is not None:
            Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            head = (
                b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
            )
            try:
                self.wfile.write(head + jpeg.getvalue() + b"\r\n")
            except OSError:
                break
            time.sleep(0.01)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("relation_det.data.live.FIRST_RETRY_SECONDS", 0.05)
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.picture, host = LONE, f"127.0.0.1:{server.server_port}"
        server.address = f"http://me:{PASSWORD}@{host}/{PASSWORD}?token={PASSWORD}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.picture = None
        server.shutdown()


def test_alerts_come_as_they_happen_and_outlast_a_drop(
    blocks, server, tmp_path, monkeypatch, capfd
):
    printed, while_running, run_model = [], {}, BlockModel.predict

    def lines():
        printed.extend(capfd.readouterr())
        return "".join(printed)

    def script():
        while "alert <red 1, not left of, blue>" not in lines():
            yield
        server.picture = BOTH
        while "ended <red 1, not left of, blue>" not in lines():
            yield
        while_running["alerts"] = (tmp_path / "alerts.csv").read_text()
        server.picture = None
        threading.Timer(0.3, setattr, [server, "picture", LONE]).start()
        while "alert <red 3, not left of, blue>" not in lines():
            yield
        for name in "intervals", "graphs":
            while_running[name] = json.loads((tmp_path / f"{name}.json").read_bytes())
        raise KeyboardInterrupt

    def scripted(model, batch, steps=script()):  # noqa: B008
        assert len(model.inputs) < 300
        next(steps)
        return run_model(model, batch)

    monkeypatch.setattr(BlockModel, "predict", scripted)
    options = ["--alert", "red not left of blue", "--fps", "20", "--output", str(tmp_path)]
    assert main(["predict", server.address, *options]) == 130
    assert lines().count(f"http://127.0.0.1:{server.server_port} dropped") == 1
    assert len(while_running["alerts"].splitlines()) == 2
    assert [each["predicate"] for each in while_running["intervals"]] == ["left of"]
    assert len(while_running["graphs"]["images"]) > 5
    assert len((tmp_path / "alerts.csv").read_text().splitlines()) == 3
    assert PASSWORD not in lines() + "".join(file.read_text() for file in tmp_path.iterdir())


def test_a_slow_model_gets_the_newest_frame(blocks, server):
    graphs = Predictor(fps=None).iterate(server.address)
    first = next(graphs)
    time.sleep(0.3)
    server.picture = paint(green=RED_BOX)
    time.sleep(0.5)
    second = next(graphs)
    graphs.close()
    assert [graph.entities[0].name for graph in (first, second)] == ["red", "green"]
    assert second.frame_id - first.frame_id > 10


def test_a_source_that_never_opens_is_a_mistake(blocks, server, tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    for inputs, message in [
        ([server.address.replace("me:", "you:")], "401"),
        ([f"rtsp://me:{PASSWORD}@127.0.0.1:{port}/live"], "refused"),
        ([server.address.replace("http", "htp")], "starts with one of"),
        ([server.address.removeprefix("http://")], "no such file"),
        ([server.address, "photo.jpg"], "the only input"),
        ([server.address, "--boxes", "boxes.json"], "Give a detector"),
    ]:
        assert main(["predict", *inputs, "--output", str(tmp_path / "out")]) == 2
        printed = "".join(capfd.readouterr())
        assert message in printed and PASSWORD not in printed
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="iterate"):
        Predictor()(server.address)


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("RTSP://me:p@ss@cam:554/live", "rtsp://cam:554"),
        ("rtsp://me:pa/ss@cam/live", "rtsp://..."),
        ("http://cam/video?user=me&pwd=pa@ss", "http://..."),
        ("rtsp://cam/user=me&password=pass&channel=1", "rtsp://cam"),
        ("srt://cam:9000?passphrase=pass", "srt://cam:9000"),
        (Path("rtsp://me:pass@cam/live"), "rtsp://cam"),
    ],
)
def test_a_name_holds_no_part_of_a_password(address, name):
    """Nothing is opened."""
    source = LiveSource.of(address)
    assert source.name == name and "ss" not in repr(source)


@pytest.fixture
def camera(monkeypatch):
    """Number 0 shows `picture`, and the others are not there."""
    state = SimpleNamespace(picture=BOTH, opened=0)

    class Capture:
        def __init__(self, number):
            self.number, state.opened = number, state.opened + 1

        def read(self):
            time.sleep(0.001)
            return (False, None) if self.number else (True, state.picture[..., ::-1].copy())

        def release(self):
            state.opened -= 1

    monkeypatch.setattr("cv2.VideoCapture", Capture)
    return state


def test_a_number_is_a_camera_unless_a_file_has_that_name(blocks, camera, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source in 0, "0":
        [graph] = islice(Predictor().iterate(source), 1)
        assert (str(graph), graph.file_name) == ("<red 1, left of, blue 2> 0.90", "camera 0")
    with pytest.raises(InputError, match="camera 1 gives no video"):
        next(read_live(LiveSource.of(1)))
    assert camera.opened == 0
    Path("0").mkdir()
    assert LiveSource.of("0") is None


def test_memory_does_not_grow(camera, blocks, tmp_path, monkeypatch, capfd):
    """Things come and go all the time, so ids, intervals and alerts do."""
    monkeypatch.setattr("relation_det.postprocess.clock.STEP_SECONDS", 1e-6)
    run_model, sizes, frames = BlockModel.predict, {}, iter(range(10**6))

    def measured(model, batch):
        at = next(frames)
        camera.picture = [BOTH, LONE, paint()][at // 12 % 3]
        model.inputs.clear()
        if at == 72:
            tracemalloc.start()
        if at in (108, 324):
            gc.collect()
            sizes[at] = sum(
                each.count
                for each in tracemalloc.take_snapshot().filter_traces(OURS).statistics("filename")
            )
        if at == 324:
            raise KeyboardInterrupt
        return run_model(model, batch)

    monkeypatch.setattr(BlockModel, "predict", measured)
    monkeypatch.chdir(tmp_path)
    try:
        main(["predict", "0", "--fps", "all", "--alert", "red not left of blue", "--output", "out"])
    finally:
        tracemalloc.stop()
    assert capfd.readouterr().out.count("ended") >= 8
    assert sizes[324] - sizes[108] < 100  # allocations; one kept a frame would make 216
