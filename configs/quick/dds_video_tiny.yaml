_BASE_: dds_tiny.yaml
SOLVER:
  MAX_ITER: 1600
OUTPUT_DIR: output/dds_video_tiny
