name: views
description: Klerke & Plank's grid of measures, views and levels,
  with 200 labelled sentences. Every view has bins of equal shares
  and the same amount of gaze text, so that the paper's two questions
  are about the views alone. The margin is below both differences
  that the paper found, 0.26 and 0.29 points.
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
allocation: staged
alpha: 0.05
margins: {accuracy: 0.2, span_f1: 0.2}
defaults:
  hidden: [64]
  char_width: [32]
  epochs: [3]
  dev_size: [400]
grids:
- task: [pos, chunk]
  method: [auxiliary, lexicon]
  corpus: [provo+ucl+zuco+zuco_sr]
  measure: [early, late]
  view: [mean, variance, union]
  signal: [gaze, permuted, planted]
  k: [200]
primary:
- effect: [local minus global, type minus token]
display_names:
  corpus: {provo+ucl+zuco+zuco_sr: pooled corpora}
