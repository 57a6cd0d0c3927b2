# The five-class paper's LSTM-CNN. Add --set vectors.source=glove.6B.100d.txt for its GloVe row.
text:
  drop: [punctuation]
  min_count: 1
vectors:
  source: learned
  tuning: 1
network:
  embedding_dim: 100
  hidden_size: 100
  dense_size: 100
  filters: 32
  filter_width: 3
ngrams:
  order: 0
training:
  epochs: 20
  patience: 20
  batch_size: 128
  learning_rate: 0.001
  weight_decay: 0
  word_dropout: 0
  embedding_dropout: 0
  feature_dropout: 0.5
  dropout: 0.5
  averaging: 0
