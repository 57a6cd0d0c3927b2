# The most accurate recipe that runs on the fast engine. It gains most with --unlabelled text.
text:
  vocabulary_size: 60000
vectors:
  epochs: 5  # for vectors.source=word2vec
  tuning: 0.05
network:
  embedding_dim: 256
  filters: 128
training:
  epochs: 14
  patience: 4
  word_dropout: 0.3
  embedding_dropout: 0.3
  learning_rate_decay: 0.93
  averaging: 0.997
  self_training: 7
  validation_share: 0.05
