# Table 1(a): one vector a relation, which is the sum alone.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    QUERIES: vector
    TRIPLET_HEAD: False
    INFERENCE: sum
OUTPUT_DIR: output/pst_vector_vanilla
