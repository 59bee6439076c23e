# A jaguar's measurements, in torso lengths.

# `height` is the spine's, `head_drop` the range of how far the head hangs, and `share` how common the posture is.
postures:
  walking: {height: 0.55, stride: 0.19, head_drop: [-0.08, 0.1], share: 0.4}
  standing: {height: 0.58, stride: 0.06, head_drop: [-0.2, -0.05], share: 0.2}
  stalking: {height: 0.45, stride: 0.21, head_drop: [0.02, 0.12], share: 0.17}
  sniffing: {height: 0.52, stride: 0.11, head_drop: [0.18, 0.27], share: 0.11}
  lying: {height: 0.22, stride: 0.0, head_drop: [-0.27, -0.18], share: 0.12}

# At each joint, from the part's root to its tip: the part's radius, and how far along its skin the joint lies.
joints:
  torso:
    radius: [0.165, 0.172, 0.195, 0.192, 0.138, 0.108]
    along: [0, 0.26, 0.53, 0.78, 0.96, 1.12]
  foreleg:
    radius: [0.125, 0.088, 0.068, 0.053, 0.049, 0.042]
    along: [0, 0.23, 0.35, 0.46, 0.54, 0.59]
  hindleg:
    radius: [0.15, 0.138, 0.098, 0.05, 0.045, 0.04]
    along: [0, 0.12, 0.24, 0.46, 0.6, 0.66]
  tail:
    radius: [0.055, 0.041, 0.037, 0.035, 0.034, 0.034, 0.033]
    along: [0, 0.12, 0.24, 0.36, 0.48, 0.6, 0.72]

# A skin's size, and how large its marks are at given distances along it.
skins:
  torso: {length: 1.8, girth: 0.6, along: [-0.2, 0.1, 0.5, 0.85, 1.2], mark_radius: [0.032, 0.046, 0.056, 0.04, 0.018]}
  foreleg: {length: 1.1, girth: 0.3, along: [0.1, 0.3, 0.6], mark_radius: [0.032, 0.019, 0.009]}
  hindleg: {length: 1.2, girth: 0.44, along: [0.1, 0.35, 0.7], mark_radius: [0.044, 0.022, 0.009]}
  tail: {length: 1.1, girth: 0.12, along: [0.0, 0.6], mark_radius: [0.02, 0.024]}
  head: {length: 0.5, girth: 0.5, along: [0.0], mark_radius: [0.008]}
