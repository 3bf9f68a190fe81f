"""The models that ship with the package, by name. Light to import."""

STARTER, STARTER_FAST, STARTER_FOR_BOXES = "starter", "starter-fast", "starter-given-boxes"


def model_for_boxes(weights: str) -> str:
    """What relates given boxes, for a user who chose these weights."""
    return STARTER_FOR_BOXES if weights in (STARTER, STARTER_FAST) else weights
