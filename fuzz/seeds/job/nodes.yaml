name: tickets
params: { day: 2026-01-31, limit: 5, stamp: "${yyyy-mm-dd}" }
source: { url: in.csv, types: { amount: "decimal(10,2)", tags: "list<struct<a: vector(3), b: json>>" } }
transforms:
  - replace:
      rules:
        - { field: note, find: '\d{3}-(é+)', with: 'X-$1', regex: true, case_sensitive: false }
  - filter: day > '${day}' AND id < ${limit} -- a comment
  - set: { gross: amount * 1.19 }
  - js:
      code: |
        export default row => ({ ...row, words: `${row.id}` })
      adds: { words: int64 }
    http: { hosts: [api.example.com], addresses: ["::1"], secrets: { key: { value: abc } }, timeout: 1.5s }
  - wasm: { path: node.wasm, config: { level: 007, on: [true, ~, 1e3] } }
    columns: [note]
    limits: &small { memory: 64MiB, time: 2s }
  - select: { keep: [id] }
    limits: *small
sink: { url: out.parquet, mode: overwrite }
dirty: { limit: 2.5% }
concurrency: 4
