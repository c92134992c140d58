# Not yet run on GitHub's runners. A tag such as v0.1.2 must be the version in Cargo.toml.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runners, since a program needs the glibc that it was built with.
          - { runner: ubuntu-22.04, triple: x86_64-unknown-linux-gnu, program: cargo-cuda }
          - { runner: ubuntu-22.04-arm, triple: aarch64-unknown-linux-gnu, program: cargo-cuda }
          - { runner: windows-2022, triple: x86_64-pc-windows-msvc, program: cargo-cuda.exe }
    runs-on: ${{ matrix.runner }}
    env:
      CARGO_CUDA_RELEASED_FROM: ${{ github.server_url }}/${{ github.repository }}#${{ github.sha }}
      PROGRAM: target/release/${{ matrix.program }}
      TRIPLE: ${{ matrix.triple }}
    steps:
      - uses: actions/checkout@v5
      - run: |
          cargo build --locked --release --bin cargo-cuda
          test "$("$PROGRAM" --version)" = "cargo-cuda ${GITHUB_REF_NAME#v}"
          .ci/package "$PROGRAM" "$TRIPLE" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.triple }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes "See CHANGELOG.md." dist/*
        env:
          GH_TOKEN: ${{ github.token }}
