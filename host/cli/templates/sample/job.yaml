source:
  url: sample.csv
transforms:
  - wasm: { path: node.wasm }
    columns: [note]
sink:
  url: "-"
  format: csv
