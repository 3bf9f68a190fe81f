# Table 8: PST-Sum.
_BASE_: ../../hico/pst_R_50.yaml
MODEL:
  PST:
    QUERIES: vector
    TRIPLET_HEAD: False
    INFERENCE: sum
OUTPUT_DIR: output/pst_hico_sum_only
