name: klerke2019
description: >-
  The design of Klerke & Plank (2019), with the paper's measures, bins and dose of gaze, ten seeds
  in place of three, and a permuted control. The paper used Dundee and GECO; this uses every English
  corpus in the data folder, listed under Provenance.
seeds: 10
margins: {accuracy: 0.2, span_f1: 0.2}
defaults:
  encoder: bilstm
  bins: paper
  early: paper
  ratio: paper
grids:
  - task: [chunk, pos]
    method: [auxiliary, lexicon]
    corpus: all
    measure: [early, late]
    view: [mean, variance, union]
    signal: [gaze, permuted]
    lambda: 1
    k: full
quick:
  # The paper's dose is set by the size of the full task, and would swamp 200 sentences.
  set: {k: 200, ratio: 0.25, signal: gaze, dev_size: 200, hidden: 32, char_width: 16, epochs: 3}
