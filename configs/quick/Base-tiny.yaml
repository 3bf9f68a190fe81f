# A small model for pictures of about 128 px, trained from scratch on a CPU in minutes.
_BASE_: ../Base.yaml
MODEL:
  WEIGHTS: ""
  BACKBONE:
    NAME: build_small_backbone
  RELATION:
    HIDDEN_DIM: 64
    ATTENTION_HEADS: 4
    FEEDFORWARD_DIM: 128
    DROPOUT: 0.0
    ATTENTION: deformable
    LEVELS: 2
    POINTS: 4
    ENCODER_LAYERS: 1
    NUM_QUERIES: 24
    SEEDING:
      ENABLED: True
      ENTITIES: 10
      COLOURS: True
      CLASS_WEIGHT: 10.0
      L1_WEIGHT: 12.0
      GIOU_WEIGHT: 5.0
      TOKENS_PER_ENTITY: 2
    LOSS:
      PREDICATE: bce
      PREDICATE_WEIGHT: 2.0
      L1_WEIGHT: 2.5
      GIOU_WEIGHT: 1.0
    TRAIN:
      BACKBONE_LR_FACTOR: 1.0
INPUT:
  MIN_SIZE_TRAIN: [128]
  MAX_SIZE_TRAIN: 224
  MIN_SIZE_TEST: 128
  MAX_SIZE_TEST: 224
  RANDOM_FLIP: none
  CROP:
    ENABLED: False
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.003
  MAX_ITER: 1400
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
  WARMUP_FACTOR: 0.1
  CHECKPOINT_PERIOD: 500
  AMP:
    ENABLED: False  # layers this small gain nothing
DATALOADER:
  NUM_WORKERS: 0
SEED: 0
