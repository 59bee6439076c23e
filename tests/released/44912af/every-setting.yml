version: 1
name: Every setting
species: lynx
credit: "Photos: the test suite"
note: No setting here has its default, but for the version.
data: photos/manifest.csv
simulation: {scene: 0.5, flank: 0.25}
split: test
exclude: [0-0-0.png, 1-2-1]
skip_bad: yes
banner_top: 4%
banner_bottom: 0.08
masks: my-masks
detections: megadetector.json
detector: none
crop_to_animal: false
segmenter: SAM3
segment_sample: 3
infer_encounters: no
encounter_minutes: 010
models: thumbnail, sift, timm:resnet18, shortlist:thumbnail+sift
control_models: [sift]
allow_missing_models: true
checkpoints:
  dinov2_small: weights/dinov2
inpainter: patches
inpaint_prompt: an empty forest
inpaint_steps: 20
dilation: 7
frame-size: 256
equalise: true
sift_keypoints: 100
shortlist: 5
calibration: photos/calibration.csv
training:
  method: Sub-center ArcFace
  backbone: resnet50
  tune: last
  pictures: full
  antisymmetry: 0.5
  epochs: 4
  batch: 16
  learning_rate: 1e-2
  size: 96x128
  depth: 3
  blocks: 1
  discriminant: true
  margin: 0.2
  scale: 8
  copies: 2
methods: [arcface, lorentz:1, {groupdro: 2}]
antisymmetry_weights: 0, 2.5
hold_out: identities
leaky_backbone: resnet18
compare_to_paper: true
seed: 5
resamples: 500
device: cuda:1
precision: mixed
scheduler: tcp://127.0.0.1:8786
