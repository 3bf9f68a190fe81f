# Table 7.
_BASE_: tensor_part.yaml
MODEL:
  RELATION:
    NUM_QUERIES: 500
OUTPUT_DIR: output/pst_tensor_500
