# Ours: the PST paper has no Visual Genome experiment. These are its VRD settings, not tuned here.
_BASE_: ../Base-PST.yaml
MODEL:
  RELATION:
    TRAIN:
      ALLOW_EXTRA_TARGETS: True  # a crowded picture may have more relations than there are queries
DATASETS:
  TRAIN: [vg150_train]
  TEST: [vg150_test]  # for choosing settings, vg150_val
OUTPUT_DIR: output/vg150_pst
