description: Counts words with a plain WASI command. README.md says how to build it.
source:
  url: sample.csv
transforms:
  - wasm:
      path: words.wasm
      config: { least: 3 }
      adds: { words: int64 }
    columns: [note]
sink:
  url: "-"
  format: csv
