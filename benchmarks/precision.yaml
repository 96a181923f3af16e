name: precision
description: >
  Whether bfloat16 costs any score: full POS, and BERT-base on SST-2 with 200 examples by Deng et al.'s
  protocol.
seeds: [111, 222, 333, 444, 555]
model_seed: 42
defaults: {method: none, precision: [bfloat16, float32]}
grids:
  - {task: pos}
  - {task: sst2, encoder: google-bert/bert-base-cased, k: 200}
