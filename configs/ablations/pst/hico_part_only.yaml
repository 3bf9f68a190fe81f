# Table 8: PST-Part.
_BASE_: ../../hico/pst_R_50.yaml
MODEL:
  PST:
    QUERIES: tensor
OUTPUT_DIR: output/pst_hico_part_only
