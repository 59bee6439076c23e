# Simulated jaguars, drawn from the rows of data_manifest.csv. It needs a CPU and nothing else.
version: 1
name: demo
species: jaguar
simulation:
  scene: 0.8  # the share of encounters that take place in the animal's home range
  flank: 0.0  # the share of the coat whose rosettes are the same on both flanks
  # The rest are calibrated, so that networks behave about as they do on real animals.
  territory: 0.7  # the share of home encounters that are on a bank of the animal's own
  size: 1.0
  coat: 1.0
  softness: 0.7
  shadow: 0.7
  night: 0.1
segmenter: sam2.1-hiera-tiny
segment_sample: 12
models:
  - resnet18  # the first is the one that chapters work through by hand
  - efficientnet-b0  # dinov2-small would add minutes. The records have it
  - resnet18-untrained
  - sift
  - colour-histogram
  - thumbnail
control_models: [resnet18, colour-histogram]  # sift would add minutes
inpainter: patches
sift_keypoints: 300
training:
  backbone: resnet18
  tune: head  # on stored features, which takes seconds. `last` tunes the network, and takes minutes a run
  copies: 2
methods:  # with their seeds: three for the paper's, and one for the others
  {arcface: 3, antisymmetry: 3, lorentz: 3, triplet: 1, subcenter-arcface: 1, supcon: 1, groupdro: 1,
   random-flips: 1, full-photos: 1, background-swap: 1}
antisymmetry_weights: [0, 1, 10]
seed: 0
parallel_chapters: true
