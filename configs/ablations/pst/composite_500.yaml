# Table 7.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  RELATION:
    NUM_QUERIES: 500
OUTPUT_DIR: output/pst_composite_500
