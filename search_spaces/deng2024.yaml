name: deng2024
description: >-
  The protocol of Deng et al. (2024): their data seeds, model seed, learning rates, epochs and
  choices, with every ablation. Unlike theirs, the full-data runs choose on held-out training rows,
  and have five seeds.
seeds: [111, 222, 333, 444, 555]
model_seed: 42
margins: {accuracy: 0.5, f1: 0.5, matthews: 1, spearman: 0.5}
defaults:
  encoder: google-bert/bert-base-cased
  corpus: auto
  generator_cues: false
  generator_layers: 8
  generator_width: 128
  generator_batch_size: 256
  generator_patience: 20
  lambda: [1, 0.7, 0.5, 0.3, 0.1, 0.01, 0.001]
  eda_count: [1, 2, 4, 8, 16]
grids:
  - task: &glue [mnli, qqp, qnli, sst2, cola, stsb, mrpc, rte]  # Tables 1 and 2
    encoder: [google-bert/bert-base-cased, FacebookAI/roberta-base]
    method: [scanpath, eda]
    k: [200, 500, 1000, full]
  - task: &ablated [sst2, cola, mrpc, rte]  # Table 3
    method: scanpath
    placement: [11, 8, 5]
    position_embeddings: [false, true]
  - {task: *ablated, method: scanpath, placement: embeddings}
  - task: *ablated  # Table 4, and three controls that the paper lacks
    method: scanpath
    signal: [permuted, random, linear, surface, untrained]
quick:
  set:
    encoder: google/bert_uncased_L-2_H-128_A-2
    k: 200
    learning_rate: 5e-4
    epochs: 4
    dev_size: 200
    max_tokens: 64
    lambda: 0.5
    eda_count: 1
    generator_layers: 1
    generator_width: 32
    generator_batch_size: 64
    generator_epochs: 2
    generator_seed: 0
  grids:
    - {task: *glue, method: [scanpath, eda]}
    - task: &short [sst2, rte]
      method: scanpath
      placement: 1
      position_embeddings: [false, true]
    - {task: *short, method: scanpath, placement: embeddings}
    - {task: *short, method: scanpath, generator: frozen}
    - {task: *short, method: scanpath, signal: [permuted, random, linear, surface, untrained]}
