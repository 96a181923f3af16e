name: staged-tagging
description: The tagging grid of the study all, on one task, corpus and K, with a small tagger.
seeds: 10
margins: {accuracy: 0.2}
defaults:
  hidden: 48
  char_width: 24
  epochs: 3
  min_epoch_steps: 20
  dev_size: 500
grids:
  - task: pos
    method: [auxiliary, lexicon]
    corpus: provo
    measure: [early, late]
    view: [mean, variance, union]
    signal: [gaze, permuted, surface]
    k: 200
primary:
  - {method: lexicon, measure: late, view: mean, against: [baseline, permuted]}
