# Table 1(b): part queries in a vanilla decoder.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    QUERIES: tensor
    FACTORIZED: False
    TRIPLET_HEAD: False
OUTPUT_DIR: output/pst_tensor_vanilla
