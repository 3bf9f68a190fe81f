"""The Detectron2 models, and the one-stage and two-stage networks that they run."""
