# Table 1(d): part and sum queries together in a vanilla decoder.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    STREAMS: mixed
    FACTORIZED: False
    INTERACTION: none
    TRIPLET_HEAD: False
OUTPUT_DIR: output/pst_composite_vanilla
