network:
  activation: relu
  dense_size: 0
  depth: 1
  embedding_dim: 16
  filter_width: 3
  filters: 16
  hidden_size: 24
  kind: lstm-cnn
ngrams:
  baselines: true
  max_tokens: 10000000
  order: 3
  penalty: 4.0
text:
  drop: []
  last_tokens: null
  min_count: 2
  prefix_length: 4
  vocabulary_size: 30000
training:
  averaging: 0.99
  batch_size: null
  batch_tokens: 65536
  class_balance: 0.0
  dropout: 0.3
  embedding_dropout: 0.2
  epochs: 3
  feature_dropout: 0.0
  l2: 0.0
  learning_rate: 0.01
  learning_rate_decay: 1.0
  max_length: 1000
  metric: loss
  patience: 2
  seed: 0
  self_training: null
  validation_share: 0.08
  weight_decay: 0.01
  word_dropout: 0.02
vectors:
  epochs: 3
  max_tokens: 25000000
  method: skip-gram
  source: auto
  tuning: 0.1
  window: 10
