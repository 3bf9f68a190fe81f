from tests.inference.scenes import blocks  # noqa: F401
