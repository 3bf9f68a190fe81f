# DDS, table 1. docs/papers.md says why these splits.
_BASE_: ../Base-DDS.yaml
MODEL:
  RELATION:
    TRAIN:
      EPOCHS: 100
      LR_DROP_EPOCHS: [40, 80]
DATASETS:
  TRAIN: [ag_sgdet_train]
  TEST: [ag_sgdet_test]
INPUT:
  MAX_SIZE_TRAIN: 800
  MAX_SIZE_TEST: 800
SOLVER:
  IMS_PER_BATCH: 128
OUTPUT_DIR: output/ag_dds
