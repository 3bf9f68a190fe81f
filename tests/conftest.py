import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of sample files and golden values, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared"
    folder = Path(os.environ.get("RELATION_DET_TEST_DATA", default)).resolve()
    if not (folder / "golden").is_dir():
        pytest.skip("the sample files are absent: set RELATION_DET_TEST_DATA to their folder")
    return folder
