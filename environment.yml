# conda env create -f environment.yml
# The dependencies are listed once, in pyproject.toml.
name: jaguar
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[paper]  # with diffusers and open_clip
