name: all
description: >-
  Both papers' methods on all ten tasks, each task on its own paper's encoder, with every corpus
  present, the permuted and surface controls, and a planted one. It adds the first paper's full-data
  grid and the second's low-resource one.
seeds: 10
allocation: staged
margins: {accuracy: 0.2, span_f1: 0.2, f1: 0.5, matthews: 1, spearman: 0.5}
defaults:
  method: [auxiliary, lexicon, scanpath]
  corpus: all
  measure: [early, late]
  view: [mean, variance, union]
  signal: [gaze, permuted, surface]
  lambda: [0.1, 0.3, 1]
  k: [200, 500, 1000]
grids:
  - {task: [pos, chunk], encoder: bilstm}
  - task: &glue [mnli, qqp, qnli, sst2, cola, stsb, mrpc, rte]
    encoder: google-bert/bert-base-cased
  - {task: [pos, chunk], encoder: bilstm, method: [auxiliary, lexicon], signal: planted}
  - {task: *glue, encoder: google-bert/bert-base-cased, method: [auxiliary, lexicon], signal: planted}
  - task: [pos, chunk]  # Klerke & Plank
    encoder: bilstm
    method: [auxiliary, lexicon]
    signal: [gaze, permuted, surface, planted]
    bins: paper
    early: paper
    ratio: paper
    lambda: 1
    k: full
  - task: *glue  # Deng et al.
    encoder: [google-bert/bert-base-cased, FacebookAI/roberta-base]
    method: [scanpath, eda]
    corpus: auto
    signal: gaze
    generator_cues: false
    generator_layers: 8
    generator_width: 128
    generator_batch_size: 256
    generator_patience: 20
    lambda: [1, 0.7, 0.5, 0.3, 0.1, 0.01, 0.001]
    eda_count: [1, 2, 4, 8, 16]
primary:
  # Klerke & Plank's best set-up, at the K where a lexicon covers the most unseen words.
  - {task: pos, k: 200, method: lexicon, measure: late, view: mean}
  # Deng et al.'s protocol against the baseline, and each corpus's scanpaths against their controls too.
  - {task: [sst2, cola], encoder: google-bert/bert-base-cased, k: 200, method: scanpath, generator_cues: false,
     against: baseline}
  - {task: sst2, k: 200, method: scanpath, generator_cues: true, against: [baseline, permuted, surface]}
quick:
  # Small models, and thin grids that between them meet every method, corpus, measure and view, on
  # both encoders and both kinds of task.
  seeds: 5
  primary:
    - {task: sst2, against: [baseline, permuted, surface]}
  set:
    hidden: 48
    char_width: 24
    epochs: 3
    min_epoch_steps: 20
    dev_size: 200
    max_tokens: 64
    eda_count: 1
    generator_encoder: &small google/bert_uncased_L-2_H-128_A-2
    generator_layers: 1
    generator_width: 32
    generator_batch_size: 64
    generator_epochs: 2
    generator_seed: 0
  grids:
    - {task: pos, method: lexicon, measure: [early, total], view: mean, k: 200, signal: &permuted [gaze, permuted]}
    - {task: pos, method: lexicon, corpus: auto, k: 200, signal: planted}
    - {task: pos, method: auxiliary, measure: late, view: union, lambda: [0.1, 1], k: 200, signal: *permuted}
    - {task: pos, method: scanpath, corpus: auto, lambda: 0.3, k: 200, signal: *permuted}
    - {task: chunk, method: [auxiliary, lexicon], measure: early, view: variance, lambda: 0.3, k: 500, signal: gaze}
    - &fine-tuned
      {task: sst2, encoder: *small, learning_rate: 5e-4, corpus: auto, measure: early, view: mean, lambda: 0.3, k: 200,
       signal: [gaze, permuted, surface], method: [auxiliary, lexicon, scanpath, eda]}
    - {<<: *fine-tuned, task: rte, signal: gaze}
