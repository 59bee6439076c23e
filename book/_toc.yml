format: jb-book
root: intro
parts:
  - caption: The photos
    numbered: 1
    chapters:
      - file: chapters/data
      - file: chapters/masks
      - file: chapters/inpainting
  - caption: The paper's two tests
    numbered: 1
    chapters:
      - file: chapters/frozen_sweep
      - file: chapters/bursts
      - file: chapters/laterality
      - file: chapters/statistics
  - caption: Trusting a model
    numbered: 1
    chapters:
      - file: chapters/verdict
      - file: chapters/newcomers
      - file: chapters/mitigation
      - file: chapters/rare_animals
      - file: chapters/validity
  - caption: About the book
    chapters:
      - file: figures
      - file: definitions
      - file: status
      - file: references
  - caption: Tutorial
    chapters:
      - file: guide/tutorial
  - caption: How-to
    chapters:
      - file: guide/how-to/building
      - file: guide/how-to/real-animals
      - file: guide/how-to/prepare
      - file: guide/how-to/audit
      - file: guide/how-to/own-model
      - file: guide/how-to/python
      - file: guide/how-to/paper
      - file: guide/how-to/cluster
      - file: guide/how-to/extending
  - caption: Reference
    chapters:
      - file: guide/reference/photos
      - file: guide/reference/labels
      - file: guide/reference/masks
      - file: guide/reference/models
      - file: guide/reference/training
      - file: guide/reference/studies
      - file: guide/reference/diagnostics
      - file: guide/reference/store
      - file: guide/reference/api
  - caption: Results
    chapters:
      - file: guide/results/accuracy
      - file: guide/results/speed
