name: CUDA

on: [push, pull_request]

permissions:
  contents: read

env:
  CUDA_ARCHS: 75,80,90,100,120
  CARGO_CUDA_HOME: /home/runner/cuda/toolkits
  CUDA_BUILD_CACHE: /home/runner/cuda/kernels

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - id: tools
        uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/bin/cargo-cuda
            ${{ env.CARGO_CUDA_HOME }}
          key: cuda-tools-${{ hashFiles('.github/workflows/cuda.yml') }}
      - name: Install cargo cuda
        if: steps.tools.outputs.cache-hit != 'true'
        run: @INSTALL@
      - uses: actions/cache@v4
        with:
          path: ${{ env.CUDA_BUILD_CACHE }}
          key: cuda-kernels-${{ github.sha }}
          restore-keys: cuda-kernels-
      - run: cargo cuda build --setup
      - name: Every supported GPU is covered
        run: cargo cuda objdump --runs-on 7.5,8.6,9.0,10.0,12.0
      # This runner has no GPU, so the tests that need one are compiled and ignored. On a runner with a GPU, add
      # `-- --include-ignored`, and a step with `cargo cuda sanitize --tests`.
      - run: cargo cuda test
