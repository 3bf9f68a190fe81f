# PST, table 4. For choosing settings, test on vrd_val.
_BASE_: ../Base-PST.yaml
DATASETS:
  TRAIN: [vrd_train_split]
  TEST: [vrd_test]
OUTPUT_DIR: output/vrd_pst
