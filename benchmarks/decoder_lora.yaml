name: decoder-lora
description: >
  A decoder LM with LoRA, on NER and SST-2. It shows that they train and are reported, and is too
  small to measure an effect of gaze. uner_ewt is Universal NER's English EWT, from `harness data add`.
seeds: 2
defaults:
  encoder: distilbert/distilgpt2
  adapter: lora
  learning_rate: 1e-3
  weight_decay: 0.01
  warmup_ratio: 0.1
  batch_size: 8
  epochs: 3
  dev_size: 80
  method: lexicon
  corpus: provo
grids:
  - {task: uner_ewt, k: 160}
  - {task: sst2, k: 256}
