from tests.inference.scenes import blocks  # noqa: F401
from tests.workflows.browser import browser, page  # noqa: F401
