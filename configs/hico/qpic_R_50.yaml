# QPIC (Tamura et al., 2021), the design of DDS's single-decoder base, with its own recipe.
_BASE_: dds_R_50.yaml
MODEL:
  RELATION:
    NUM_QUERIES: 100
    PROTOCOL: hico-qpic
    LOSS:
      PREDICATE: focal
      BOX_COST: max
    TRAIN:
      LR_DROP_EPOCHS: [100]
      COLOR_JITTER: 0.4
  DDS:
    SEPARATE_ENCODERS: False
    SEPARATE_DECODERS: False
    RELATION_REGION: False
DATASETS:
  TRAIN: [hico_train]
  TEST: [hico_test]
SOLVER:
  BASE_LR: 0.0001
OUTPUT_DIR: output/hico_qpic
