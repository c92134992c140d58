# Not yet run on GitHub's runners.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        script: [run, windows]
    runs-on: ubuntu-22.04
    env:
      SCRIPT: .ci/${{ matrix.script }}
    steps:
      - uses: actions/checkout@v5
      - run: |
          export PATH=$PATH:$CONDA/bin
          "$SCRIPT"

  windows:
    name: real Windows (not yet run)
    runs-on: windows-2022
    continue-on-error: true
    steps:
      - uses: actions/checkout@v5
      - run: |
          python -m pip install --target wheels 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.2.2' 'nvidia-cuda-cuobjdump==13.2.*' 'nvidia-cuda-nvdisasm==13.2.*'
          cargo build --locked --package cargo-cuda --package cuda-windows-tests --profile test
          CUDA_TESTS_TOOLKIT=$GITHUB_WORKSPACE/wheels/nvidia/cu13 cargo test --locked --package cuda-windows-tests --test windows -- --skip wine_
