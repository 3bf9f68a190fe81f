# Table 7: queries of 256 x 3 values.
_BASE_: vector_500.yaml
MODEL:
  PST:
    DECODER_WIDTH_FACTOR: 3
OUTPUT_DIR: output/pst_vector_500_wide
