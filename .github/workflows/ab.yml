name: A/B test

on:
  workflow_dispatch:
    inputs:
      base:
        description: The commit to compare with
        default: origin/main

permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: make ab
        env:
          BASE: ${{ inputs.base }}
      - if: always()
        run: cat build/ab/comparison.md >> "$GITHUB_STEP_SUMMARY"
