# Real Amur tigers from ATRW, downloaded on first use. It needs a CPU, and no account.
version: 1
name: tigers
species: tiger
data: public:atrw
credit: ATRW (Li, Li, Tang, Qian and Lin, 2020; MakerCollider and WWF), CC BY-NC-SA 4.0
split: test  # these are scored. The training side trains and calibrates
photos_per_animal: 8
keep_undetected: true  # every photo shows its animal,
crop_to_animal: false  # and is already cropped round it
segmenter: sam2.1-hiera-tiny
models:
  - resnet18
  - resnet50
  - efficientnet-b0
  - convnext-tiny
  - swin-tiny
  - vit-base
  - dinov2-small
  - dinov2-base
  - sift
  - colour-histogram
  - thumbnail
control_models: [resnet18, colour-histogram]
training: {copies: 2}  # a head on resnet18, but `recommended` tunes its own network
methods: {arcface: 3, antisymmetry: 3, lorentz: 3, random-flips: 3, recommended: 3}
antisymmetry_weights: [0, 1, 10]
parallel_chapters: true
