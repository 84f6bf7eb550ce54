name: ptxfix bot for many repositories

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ptxfix-bot

jobs:
  fix:
    name: ${{ matrix.repository }}
    runs-on: ubuntu-latest
    environment: ptxfix # holds PTXFIX_TOKEN
    strategy:
      fail-fast: false
      max-parallel: 2
      matrix:
        include:
          - repository: OWNER/attention
          - repository: OWNER/gemm
            args: --draft -I include
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          repository: ${{ matrix.repository }}
          token: ${{ secrets.PTXFIX_TOKEN }}
          submodules: recursive
          persist-credentials: false
      - uses: OWNER/ptxfix@0000000000000000000000000000000000000000
        with:
          command: pr
          args: ${{ matrix.args }}
          token: ${{ secrets.PTXFIX_TOKEN }}
