# Section 5.2: the depth of the spatial decoders.
_BASE_: ../../hico/dds_R_50.yaml
MODEL:
  DDS:
    OBJECT_DECODER_LAYERS: 3
    RELATION_DECODER_LAYERS: 6
OUTPUT_DIR: output/dds_depth_3_6
