network:
  dense_size: 8
  embedding_dim: 16
  filter_width: 3
  filters: 16
  hidden_size: 24
  kind: lstm-cnn
text:
  min_count: 2
  vocabulary_size: 30000
training:
  averaging: 0.99
  batch_size: null
  batch_tokens: 65536
  dropout: 0.3
  embedding_dropout: 0.2
  epochs: 3
  learning_rate: 0.01
  max_length: 1000
  patience: 2
  seed: 0
  validation_share: 0.08
  weight_decay: 0.01
  word_dropout: 0.02
vectors:
  epochs: 3
  max_tokens: 25000000
  source: auto
  tuning: 0.3
  window: 10
