_BASE_: dds_tiny.yaml
SOLVER:
  MAX_ITER: 2200
OUTPUT_DIR: output/dds_video_tiny
