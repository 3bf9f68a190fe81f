# DDS, table 3: the rare-first unseen combinations (RF-UC).
_BASE_: ../Base-DDS.yaml
MODEL:
  RELATION:
    MASK_INVALID_TRIPLETS: True
    TRAIN:
      ALLOW_EXTRA_TARGETS: True  # a few crowds have more pairs than there are queries
DATASETS:
  TRAIN: [hico_rf_uc_train]
  TEST: [hico_rf_uc_test]
OUTPUT_DIR: output/hico_dds
