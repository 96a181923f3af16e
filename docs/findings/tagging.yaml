name: tagging
description: >-
  Three ways to use mean total reading times in POS tagging and NER with 200 labelled sentences, in
  English and Danish. Each margin is 4.8% of the baseline's development errors, which is the share
  that Klerke & Plank's best set-up removed. Surprisal is GPT-2's, in Danish too.
seeds: 10
margins: {accuracy: 0.7, typed_span_f1: 2.4}
defaults:
  method: [lexicon, auxiliary, predicted]
  measure: total
  view: mean
  signal: [gaze, permuted, surprisal, planted]
  k: 200
  hidden: 64
  char_width: 32
  epochs: 3
  dev_size: 400
grids:
  - {task: [pos, uner_ewt], corpus: geco_total}
  - {task: [ud_ddt, uner_ddt], corpus: copco, vectors: none}
display_names:
  task: {pos: English POS, uner_ewt: English NER, ud_ddt: Danish POS, uner_ddt: Danish NER}
  corpus: {geco_total: GECO, copco: CopCo}
primary:
  - {against: [permuted, surprisal]}
