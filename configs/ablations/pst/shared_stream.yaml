# Table 6: parts and sum go through the same layers.
_BASE_: ../../vrd/pst_R_50.yaml
MODEL:
  PST:
    STREAMS: shared
OUTPUT_DIR: output/pst_shared_stream
