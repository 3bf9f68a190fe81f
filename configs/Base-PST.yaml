# PST, section 4. The paper gives no optimiser or schedule, so these are Deformable DETR's.
_BASE_: Base.yaml
MODEL:
  META_ARCHITECTURE: PST
  RESNETS:
    OUT_FEATURES: [res3, res4, res5]
  RELATION:
    ATTENTION: deformable
    FEEDFORWARD_DIM: 1024
    NUM_QUERIES: 400
    TRAIN:
      EPOCHS: 50
      LR_DROP_EPOCHS: [40]
SOLVER:
  BASE_LR: 0.0002
