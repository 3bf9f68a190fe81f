# Section 5.2: the relation region is the intersection where IoU is above 0.1.
_BASE_: ../../hico/dds_R_50.yaml
MODEL:
  DDS:
    REGION_IOU_THRESHOLD: 0.1
OUTPUT_DIR: output/dds_region_mixture_0_1
