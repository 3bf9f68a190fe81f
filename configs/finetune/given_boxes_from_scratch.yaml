# How the starter's given-box model is made. It needs thousands of labelled pictures.
_BASE_: given_boxes.yaml
MODEL:
  WEIGHTS: ""
  RELATION:
    TRAIN:
      EPOCHS: 12
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.002
  WARMUP_ITERS: 100
  WEIGHT_DECAY: 0.4
  CLIP_GRADIENTS:
    CLIP_VALUE: 5.0
OUTPUT_DIR: output/given_boxes_from_scratch
