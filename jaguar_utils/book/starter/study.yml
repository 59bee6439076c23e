# What the book measures. Paths are relative to this file. To switch on a setting such as #credit, delete its #.
# book/guide/reference/studies.md lists every setting, and `jaguar check study.yml` checks them.
version: 1
$name  # shown on every page and figure
$species
#credit: Whose photos these are

# --- The photos
$data
$skip_bad  # true continues without faulty photos, and every page counts them
#exclude: [Luna/IMG_0017.JPG]

# A camera's banner gives away the place and the date. auto crops any that is found, 8% crops that share, and 0 nothing.
$banner_top
$banner_bottom

# Where no encounters are given, photos of one animal within this many minutes are one encounter.
encounter_minutes: 30
# Where no side is given, a model judges which way the animal faces.
infer_sides: true

# --- The masks. Photos without one are segmented once, in a second or two each.
#detections: megadetector.json
#masks: corrected-masks  # `jaguar masks study.yml --out corrected-masks` writes them, to paint over

# --- The models. Add yours by its folder, or as timm:NAME or hf:NAME. `jaguar models` lists the named ones.
models:
  - dinov2-small
  - resnet50
  - resnet18
  - resnet18-untrained
  - sift
  - colour-histogram
  - texture-histogram
  - gradient-histogram
  - thumbnail
# These also get the costly controls, such as the background swap. Each must be among the models above.
control_models: [resnet18, sift, colour-histogram]

# --- Training is off. To switch it on, name methods and their seeds, as in {arcface: 3, antisymmetry: 3, lorentz: 3}.
methods: []
training:
  backbone: resnet18
  tune: head  # seconds a run. `last` tunes the network itself, and takes minutes a run

seed: 0
