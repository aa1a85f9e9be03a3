# Counts words in JavaScript and upserts into SQLite. The ticket with no note makes the script
# throw, and is kept: `cofferdam dirty list examples/script-to-sqlite.yaml`.
source:
  url: data/tickets.csv
transforms:
  - js:
      code: "export default row => ({ ...row, words: row.note.split(/\\s+/).length })"
      adds: { words: int64 }
    columns: [note]
sink:
  url: sqlite:out/tickets.db
  mode: upsert
  key: [id]
dirty: { limit: 1 }
