# Runs eslint.
channels: [conda-forge]
dependencies:
  - nodejs=22
