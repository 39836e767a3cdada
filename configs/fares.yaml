# From CSV to train, validation and test sets, scaled and encoded with the built-in steps.
source:
  path: data/trips-*.csv
features:
  company: string
  miles: float32
  fare: {type: float32, from: Fare Amount}
  tips: {type: float32, default: 0}
splits:
  fractions: {train: 0.8, valid: 0.1, test: 0.1}
  key: trip_id  # A trip stays in its split as the data grows.
preprocess:
  columns:
    company: vocabulary
    miles: [{clip: [0, 15]}, min_max]
    fare: [log1p, z_score]
    tips: {threshold: {above: 0}, as: tipped}
output:
  path: ../out/fares
  shuffle: true
