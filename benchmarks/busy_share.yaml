name: busy-share
description: A tagging grid of 98 runs, for timing a sweep.
seeds: 1
grids:
  - task: [pos, chunk]
    method: [auxiliary, lexicon]
    corpus: [provo, zuco]
    measure: [early, late]
    view: [mean, variance, union]
    signal: [gaze, permuted]
    k: 1000
