params:
  day: "2026-01-31"
  file: shop
source:
  url: sqlite:${file}.db
  query: >
    SELECT "订单" /* c */ FROM t WHERE at >= '${day}' AND note NOT IN ('$${day}', $$a$$, E'b')
sink:
  url: sqlite:out.db
  table: tickets
  mode: upsert
  key:
    - id
dirty:
  limit: 100
