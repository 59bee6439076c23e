format: jb-book
root: intro
parts:
  - caption: Experiments
    numbered: 1
    chapters:
      - file: chapters/data
      - file: chapters/masks
      - file: chapters/inpainting
      - file: chapters/frozen_sweep
      - file: chapters/laterality
      - file: chapters/statistics
      - file: chapters/embedding
      - file: chapters/mitigation
      - file: chapters/hierarchy
  - caption: Beyond the paper
    numbered: 1
    chapters:
      - file: chapters/fills
      - file: chapters/reliance
      - file: chapters/validity
  - caption: Reference
    chapters:
      - file: figures
      - file: definitions
      - file: status
      - file: references
  - caption: Guide
    chapters:
      - file: guide/tutorial
      - file: guide/building
      - file: guide/photos
      - file: guide/masks
      - file: guide/studies
      - file: guide/paper
      - file: guide/audit
      - file: guide/verdicts
      - file: guide/training
      - file: guide/models
      - file: guide/inpainters
      - file: guide/matchers
      - file: guide/python
      - file: guide/api
      - file: guide/extending
      - file: guide/cluster
      - file: guide/store
      - file: guide/simulator
      - file: guide/measurements
      - file: guide/speed
