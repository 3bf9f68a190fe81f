# Table 7.
_BASE_: vector_vanilla.yaml
MODEL:
  RELATION:
    NUM_QUERIES: 500
OUTPUT_DIR: output/pst_vector_500
