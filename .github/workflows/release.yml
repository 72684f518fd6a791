# Builds the sdist, the wheels and the portable folders. A tag such as v0.2.0 also releases them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: ls "dist/stapes-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, windows-11-arm, macos-latest]
    runs-on: ${{ matrix.runner }}
    # soxr and tiktoken have no wheels for Windows on Arm. If they do not compile, release without it.
    continue-on-error: ${{ matrix.runner == 'windows-11-arm' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install cibuildwheel==4.4.0
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  portable:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        # On Linux the folder needs a glibc as new as its builder's, which Debian 12 keeps at 2.36.
        include:
          - { system: linux-x86_64, runner: ubuntu-latest, container: "python:3.13-bookworm" }
          - { system: linux-aarch64, runner: ubuntu-24.04-arm, container: "python:3.13-bookworm" }
          - { system: windows-x64, runner: windows-latest }
          - { system: windows-arm64, runner: windows-11-arm }
          - { system: macos-arm64, runner: macos-latest }
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.runner == 'windows-11-arm' }}
    container: ${{ matrix.container }}
    env:
      FOLDER: stapes-portable-${{ matrix.system }}
      # A zip would lose the links and the modes that the other systems need.
      FORMAT: ${{ startsWith(matrix.system, 'windows') && 'zip' || 'gztar' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        if: ${{ !matrix.container }}
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v7
        with:
          name: wheels-${{ matrix.runner }}
          path: wheels
      - run: python packaging/portable.py --model small --wheel wheels/*-abi3-*.whl "$FOLDER"
      - run: python packaging/smoke.py "$PWD/$FOLDER/stapes"
        env:
          HF_HUB_OFFLINE: "1"
      - run: python -c 'import shutil, sys; shutil.make_archive(*sys.argv[1:])' "dist/$FOLDER" "$FORMAT" . "$FOLDER"
      - uses: actions/upload-artifact@v6
        with:
          name: portable-${{ matrix.system }}
          path: dist/*
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [sdist, wheels, portable]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Attach the files to the tag's release, and make it if there is none
        run: |
          if gh release view "$GITHUB_REF_NAME" >/dev/null; then
            gh release upload "$GITHUB_REF_NAME" --clobber dist/*
          else
            gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
