# Masks personal data in a CSV file and writes Parquet. See it step by step with `cofferdam preview`.
source:
  url: data/tickets.csv
transforms:
  - replace:
      rules:
        - { field: note, find: '[\w.+-]+@[\w.-]+\.\w{2,}', with: <email>, regex: true }
        - { field: note, find: acme corp, with: Initech, case_sensitive: false }
        - { field: phone, find: '\d{3}-\d{3}-(\d{4})', with: 'XXX-XXX-$1', regex: true }
  - filter: amount > 0
  - set: { gross: "round(amount * 1.19, 2)" }
  - select: { drop: [email] }
sink:
  url: out/tickets.parquet
  mode: overwrite
