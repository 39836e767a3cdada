# CSV files to TFRecords, adjusting a few columns and inferring the rest.
source:
  path: data/trips-*.csv
  where: [[miles, ">", 0.5]]
features:
  "*": infer
  internal_note: drop
  trip_id: string
  started: {type: timestamp, unit: s, format: "%d/%m/%Y %H:%M", timezone: Europe/Paris}
  fare: {type: float32, required: true, from: Fare Amount}
  tips: {type: float32, default: 0}
output:
  path: ../out/trips
