# Parquet in day=... folders. The rows are tiny, so 256 of them share a record and its keys.
source:
  path: data/readings
  where: [[day, ">=", 2025-03-02]]
output:
  path: ../out/readings
  rows_per_record: 256
