# Table 3. It can also score the base's model, with --eval-only.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    INFERENCE: combined
OUTPUT_DIR: output/pst_combined_inference
