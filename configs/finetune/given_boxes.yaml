# Your own predicates, between boxes that you or your detector give. See docs/boxes.md.
_BASE_: Base-finetune.yaml
MODEL:
  META_ARCHITECTURE: DDS
  WEIGHTS: starter-given-boxes
  RELATION:
    DROPOUT: 0.1
    LEVELS: 1
    ENCODER_LAYERS: 0
    CLASSES_PER_BOX: 1
    FIX_SUBJECT: False
    FREQUENCY_PRIOR: 0.0
    DUPLICATE_FACTOR: 1.0
    GIVEN_BOXES:
      ENABLED: True
    SEEDING:
      COLOURS: True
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
OUTPUT_DIR: output/given_boxes

