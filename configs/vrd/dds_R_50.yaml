# The DDS paper trains on VRD only to test on UnRel.
_BASE_: ../Base-DDS.yaml
DATASETS:
  TRAIN: [vrd_train]
  TEST: [vrd_test]
OUTPUT_DIR: output/vrd_dds
