# Ours: the DDS paper has no Visual Genome experiment. Its settings are not tuned here.
_BASE_: ../Base-DDS.yaml
MODEL:
  RELATION:
    NUM_QUERIES: 100  # with one predicate a pair, R@100 ranks that many pairs
    TRAIN:
      ALLOW_EXTRA_TARGETS: True  # a crowded picture may have more relations than there are queries
DATASETS:
  TRAIN: [vg150_train]
  TEST: [vg150_test]  # for choosing settings, vg150_val
OUTPUT_DIR: output/vg150_dds
