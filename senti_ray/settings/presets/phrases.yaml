# Many short texts with graded labels. It does best with --set vectors.source=glove.6B.100d.txt.
vectors:
  tuning: 0.2
network:
  hidden_size: 128
  filters: 128
training:
  epochs: 8
  patience: 3
  metric: spearman
  batch_size: 128
  word_dropout: 0.05
  embedding_dropout: 0.3
  class_balance: 0.3
  averaging: 0.998
