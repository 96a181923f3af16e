name: exhaustive
description: >-
  The study all, widened to every encoder, measure and control, the second paper's seven lambdas,
  and GLUE with all its labels.
seeds: 10
margins: {accuracy: 0.2, span_f1: 0.2, f1: 0.5, matthews: 1, spearman: 0.5}
defaults:
  task: [pos, chunk, mnli, qqp, qnli, sst2, cola, stsb, mrpc, rte]
  encoder: [bilstm, google-bert/bert-base-cased, FacebookAI/roberta-base]
  corpus: all
  measure: [early, late, total]
  view: [mean, variance, union]
  lambda: [1, 0.7, 0.5, 0.3, 0.1, 0.01, 0.001]
  eda_count: [1, 2, 4, 8, 16]
  k: [200, 500, 1000]
grids:
  - {method: [auxiliary, lexicon], signal: [gaze, permuted, surface]}
  - {method: scanpath, signal: [gaze, permuted, random, linear, surface, untrained]}
  - {method: eda}
  - task: [pos, chunk]  # Klerke & Plank
    encoder: bilstm
    method: [auxiliary, lexicon]
    signal: [gaze, permuted, surface]
    bins: paper
    early: paper
    ratio: paper
    lambda: 1
    k: full
  - task: [mnli, qqp, qnli, sst2, cola, stsb, mrpc, rte]  # Deng et al.
    encoder: [google-bert/bert-base-cased, FacebookAI/roberta-base]
    method: [scanpath, eda]
    corpus: auto
    signal: [gaze, permuted, random, linear, surface, untrained]
    k: [200, 500, 1000, full]
    generator_cues: false
    generator_layers: 8
    generator_width: 128
    generator_batch_size: 256
    generator_patience: 20
