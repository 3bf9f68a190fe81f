# DDS, table 2. The split is ours, built to the paper's description, so scores are not comparable.
_BASE_: dds_R_50.yaml
DATASETS:
  TRAIN: [ag_compositional_train]
  TEST: [ag_compositional_test]
OUTPUT_DIR: output/ag_dds_compositional
