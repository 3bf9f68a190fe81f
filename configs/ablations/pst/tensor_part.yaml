# Table 1(c): the parts alone.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    QUERIES: tensor
OUTPUT_DIR: output/pst_tensor_part
