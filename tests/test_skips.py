import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("in_ci", "reason", "status"),
    [("true", "no font", 1), ("true", "no GPU", 0), ("", "no font", 0)],
)
def test_a_skip_fails_in_ci_unless_it_wants_a_gpu(tmp_path, in_ci, reason, status):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "golden").mkdir()
    (tmp_path / "test_a.py").write_text(f"import pytest\ndef test(): pytest.skip({reason!r})")
    variables = os.environ | {"CI": in_ci, "RELATION_DET_TEST_DATA": str(tmp_path)}
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=variables, check=False)
    assert run.returncode == status
