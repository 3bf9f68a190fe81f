# DDS, section 4.3, with QPIC's loss weights. The paper gives no length; 150 epochs is QPIC's.
_BASE_: Base.yaml
MODEL:
  META_ARCHITECTURE: DDS
  RELATION:
    NUM_QUERIES: 64
    LOSS:
      PREDICATE: bce
      L1_WEIGHT: 2.5
      GIOU_WEIGHT: 1.0
    TRAIN:
      EPOCHS: 150
      LR_DROP_EPOCHS: [60, 120]
SOLVER:
  BASE_LR: 0.00001
