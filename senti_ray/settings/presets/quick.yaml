# A first look at a corpus: random starting vectors, and few epochs.
vectors:
  source: learned
training:
  epochs: 3
  word_dropout: 0.1
