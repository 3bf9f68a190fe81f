# Table 2: parts and sum interact through self-attention.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    INTERACTION: attention
OUTPUT_DIR: output/pst_attention_interaction
