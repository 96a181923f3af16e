name: scanpaths
description: >-
  Deng et al.'s scanpath supervision on SST-2 with 200 examples and a two-layer BERT, with lambda
  chosen on development data. The margin is their mean gain on GLUE with 200 examples, and half of
  their gain on SST-2. Scanpaths have no planted control, so a planted lexicon tests the design.
seeds: 20
margins: {accuracy: 1.8}
defaults:
  task: sst2
  encoder: google/bert_uncased_L-2_H-128_A-2
  corpus: ucl+zuco
  k: 200
  learning_rate: 5e-4
  dev_size: 500
grids:
  - {method: scanpath, signal: [gaze, permuted, surface], lambda: [0.1, 0.3, 1]}
  - {method: lexicon, signal: planted}
display_names:
  encoder: {google/bert_uncased_L-2_H-128_A-2: BERT-tiny}
  corpus: {ucl: UCL, zuco: ZuCo}
primary:
  - {method: scanpath, against: [baseline, permuted, surface]}
