"""From a checkpoint and a picture to a scene graph."""
