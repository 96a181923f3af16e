name: demo
description: >-
  The harness's own positive and negative control. In the simulated corpus planted, gaze carries
  information about the labels, and should beat the baseline and both controls. In noise, it carries
  none, and should beat neither control. In lengths, it follows word length and frequency alone, and
  should not beat the surface control.
simulation: 0
seeds: 20  # ten permutations, as a small lexicon's worth varies much between them
margins: {accuracy: 2}
defaults:
  vectors: none
  hidden: 24
  char_width: 16
  batch_size: 16
  learning_rate: 0.02
  epochs: 4
  min_epoch_steps: 20
grids:
  - task: toy
    method: [auxiliary, lexicon]
    corpus: [planted, noise, lengths]
    measure: early
    view: mean
    signal: [gaze, permuted, surface]
    k: 16
quick:
  seeds: 10
  set: {view: union, corpus: [planted, noise], signal: [gaze, permuted]}
