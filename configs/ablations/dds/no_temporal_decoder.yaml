# Section 5.2, on Action Genome.
_BASE_: ../../ag/dds_R_50.yaml
MODEL:
  DDS:
    TEMPORAL_LAYERS: 0
OUTPUT_DIR: output/dds_no_temporal_decoder
