# Your own predicates, between boxes that you or your detector give. See docs/boxes.md.
_BASE_: Base-finetune.yaml
MODEL:
  META_ARCHITECTURE: DDS
  WEIGHTS: starter-given-boxes
  RELATION:
    GIVEN_BOXES:
      ENABLED: True
    SEEDING:
      DETR_PROPOSALS: 0
    TRUNK:
      LOOK_ALIKES: False
      LEAST_CROP: 1.0
      CHANNEL_DROPOUT: 0.5
    TRAIN:
      EPOCHS: 2
      LEAST_STEPS: 100
  DDS:
    SEPARATE_ENCODERS: False
    SEPARATE_DECODERS: False
    OBJECT_DECODER_LAYERS: 1
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.0005
  CLIP_GRADIENTS:
    CLIP_VALUE: 0.1
OUTPUT_DIR: output/given_boxes

