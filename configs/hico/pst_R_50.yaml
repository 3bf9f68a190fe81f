# PST, table 5.
_BASE_: ../Base-PST.yaml
MODEL:
  RELATION:
    MASK_INVALID_TRIPLETS: True
    TRAIN:
      ALLOW_EXTRA_TARGETS: True  # a few crowds have more pairs than there are queries
DATASETS:
  TRAIN: [hico_train]
  TEST: [hico_test]
OUTPUT_DIR: output/hico_pst
