# Quantile buckets through tf.Transform, fitted on January and applied to February too.
source:
  path:
    train: data/trips-2025-01.csv
    test: data/trips-2025-02.csv
features:
  company: string
  miles: float32
  tips: float32
preprocess:
  module: buckets.py
output:
  path: ../out/buckets
