# A log of ratings to one sparse vector for each user.
source:
  path: data/ratings.csv
interactions:
  row: user
  col: item
  value: rating
  time: ts  # If a user rates an item again, the latest rating counts.
  min_col_count: 2
  vocabulary_from: previous  # An id keeps its index from one build to the next.
output:
  path: ../out/ratings
