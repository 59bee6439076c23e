# The paper's own study, as far as it can be reconstructed. The guide says which accounts and what GPU it needs.
version: 1
name: paper
species: jaguar
credit: the Kaggle competition jaguar-re-id
data: kaggle:jaguar-re-id
frame_size: 1024  # the size that FLUX.1-Fill was made for
segmenter: sam3  # the photos bring SAM 3's masks in their alpha, and a sample is segmented again as a check
segment_sample: 100
infer_sides: true  # the competition gives identities and nothing else
infer_encounters: true
inpainter: flux-fill
note: >-
  The paper's list of 15 frozen models is not available. This one is our reconstruction, from the models that its
  captions name and its references cite.
models:
  - miewid-msv2
  - miewid-msv3
  - megadescriptor-l-384
  - megadescriptor-b
  - dinov3-large
  - dinov3-base
  - dinov3-convnext-large
  - eva02-large
  - efficientnetv2-m
  - ijepa-huge
  - convnext-base
  - convnextv2-base
  - c-radiov4-so400m
  - resnet50
  - swin-base
training:
  backbone: miewid-msv3  # as in the authors' public demo
  tune: last
  margin: 0.5  # this and the scale are the Kaggle baseline's
  scale: 64
methods: {arcface: 3, antisymmetry: 3, lorentz: 3, triplet: 1, subcenter-arcface: 1, supcon: 1, groupdro: 1,
          random-flips: 1, full-photos: 1, background-swap: 1}
antisymmetry_weights: [0, 0.3, 1, 3]
leaky_backbone: dinov3-large  # Fig. 9, on the Kaggle baseline's split
compare_to_paper: true
seed: 0
resamples: 20000
