# A CPU-only environment. From the root of the checkout: conda env create -f environment.yml
name: refgame
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch >=2.13,<2.15 cpu*
  - torchvision >=0.28 cpu*
  - pip
  - pip:
      - --editable .
