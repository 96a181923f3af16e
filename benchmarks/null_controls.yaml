name: null-controls
seeds: 5
defaults:
  signal: permuted
  k: [200, 1000]
grids:
  # UCL is the smallest corpus. GECO is the largest, and ZuCo the largest with fixations.
  - &binned {task: pos, method: [auxiliary, lexicon], corpus: [ucl, geco_total], measure: total}
  - &paths
    task: pos
    method: scanpath
    corpus: [ucl, zuco]
    generator_encoder: &small google/bert_uncased_L-2_H-128_A-2
    generator_seed: 0
  # The default rate suits base models. At that rate, this one learns nothing from 200 examples.
  - {<<: *binned, task: sst2, encoder: *small, learning_rate: 5e-4}
  - {<<: *paths, task: sst2, encoder: *small, learning_rate: 5e-4}
