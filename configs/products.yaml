# Nested JSON Lines: exact ids and prices, a struct, a list and an embedding.
source:
  path: data/products.jsonl
features:
  id: int64
  price: {type: decimal, scale: 2}
  seller: infer  # Becomes seller.country and seller.verified.
  tags: {type: string, list: true}
  embedding: {type: float32, shape: [8]}
output:
  path: ../out/products
  compression: gzip
  num_shards: 4
