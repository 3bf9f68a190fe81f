# DDS, table 1.
_BASE_: ../Base-DDS.yaml
MODEL:
  RELATION:
    TRAIN:
      EPOCHS: 100
      LR_DROP_EPOCHS: [40, 80]
DATASETS:
  TRAIN: [ag_train]
  TEST: [ag_test]
INPUT:
  MAX_SIZE_TRAIN: 800
  MAX_SIZE_TEST: 800
SOLVER:
  IMS_PER_BATCH: 128
OUTPUT_DIR: output/ag_dds
