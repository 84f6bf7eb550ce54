name: ptxfix bot

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ptxfix-bot

jobs:
  fix:
    name: Open the pull request
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push the branch
      pull-requests: write # to open the request
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          submodules: recursive
          persist-credentials: false
      - uses: OWNER/ptxfix@0000000000000000000000000000000000000000
        with:
          command: pr
