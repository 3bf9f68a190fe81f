"""Small files that would fill the memory are refused quickly."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.io

from tests.data.builders import ag_object, write_action_genome


def repeated_records(folder):
    things = [ag_object() | {"contacting_relationship": ["p_5"] * 20_000}] * 20_000
    return write_action_genome(folder, {f"a.mp4/{n:06}.png": things for n in range(300)})


def repeated_copies(folder):
    path = write_action_genome(folder, {"a.mp4/000001.png": [ag_object()]})
    arguments = (
        pickle.dumps(("x" * 100_000, "latin1"), 2)[2:-1] + b"q\x09" + b"c_codecs\nencode\nq\x08"
    )
    path.write_bytes(b"\x80\x02" + arguments + b"h\x08h\x09R" * 30_000 + b".")
    return path


def huge_memo(folder):
    path = write_action_genome(folder, {"a.mp4/000001.png": [ag_object()]})
    path.write_bytes(b"\x80\x02}r\xff\xff\xff\x3f.")
    return path


def compressed_zeros(folder):
    zeros = np.zeros((1, 2**27), np.uint8)
    scipy.io.savemat(folder / "anno_bbox.mat", {"bbox_test": zeros}, do_compression=True)
    return folder / "anno_bbox.mat"


def huge_json(folder):
    with (folder / "labels.json").open("wb") as file:
        file.truncate(5 * 2**30)
    return folder / "labels.json"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (repeated_records, "far beyond its own size"),
        (repeated_copies, "far beyond its own size"),
        (huge_memo, "far beyond its own size"),
        (compressed_zeros, "expands to over 64 MiB"),
        (huge_json, "5.0 GiB cannot be read in 2.0 GiB"),
    ],
)
def test_in_two_gigabytes(tmp_path, make, cause):
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31));"
        "from relation_det.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "inspect", make(tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert cause in result.stderr
