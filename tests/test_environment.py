import subprocess
import sys

import pytest

WITHOUT_SCRIPT = "import sys, torch; del torch.jit.script; "


def run(program, *arguments):
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "command",
    ["train --config-file quick/pst_tiny.yaml", "predict docs/starter.jpg --output unused"],
)
def test_a_torch_that_is_too_new_gives_one_line(command):
    program = WITHOUT_SCRIPT + "from relation_det.cli.main import main; sys.exit(main())"
    result = run(program, *command.split())
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "torch<2.16" in result.stderr


def test_python_is_told_the_same_and_importing_is_silent():
    assert (
        "torch<2.16"
        in run(
            WITHOUT_SCRIPT + "import relation_det; relation_det.Predictor()"
        ).stderr.splitlines()[-1]
    )
    assert run("from relation_det import Predictor, add_relation_config").stderr == ""
