# DETR's ResNet-50, input and optimiser.
VERSION: 2
MODEL:
  WEIGHTS: facebook/detr-resnet-50
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  RESNETS:
    DEPTH: 50
    STRIDE_IN_1X1: False
    OUT_FEATURES: [res5]
INPUT:
  FORMAT: RGB
  MIN_SIZE_TRAIN: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
  CROP:
    ENABLED: True
    TYPE: absolute_range
    SIZE: [384, 600]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.0001
  WEIGHT_DECAY: 0.0001
  WEIGHT_DECAY_NORM: null  # the same
  MAX_ITER: 0  # follow MODEL.RELATION.TRAIN.EPOCHS
  STEPS: []
  WARMUP_ITERS: 0
  WARMUP_FACTOR: 1.0
  CLIP_GRADIENTS:  # the norm of the whole model's gradient
    ENABLED: True
    CLIP_TYPE: norm
    CLIP_VALUE: 0.1
  AMP:
    ENABLED: True  # where the hardware has it
DATALOADER:
  NUM_WORKERS: 2
  FILTER_EMPTY_ANNOTATIONS: False
