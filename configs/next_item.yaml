# Next-item prediction: each user's last two ratings are held out, with the history before them.
source:
  path: data/ratings.csv
interactions: {row: user, col: item, time: ts, layout: sequences, max_length: 20, reserve: true}
splits:
  leave_last: {valid: 1, test: 1}
  history: true
output:
  path: ../out/next_item
