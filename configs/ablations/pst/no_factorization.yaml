# Table 2: all part queries attend to each other at once.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    FACTORIZED: False
OUTPUT_DIR: output/pst_no_factorization
