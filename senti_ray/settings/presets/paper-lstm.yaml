# The IMDB paper's LSTM, as in its first row. Its best row adds --set training.epochs=50.
text:
  drop: [punctuation, numbers, letters]
  vocabulary_size: 5000
  last_tokens: 500
vectors:
  source: learned
  tuning: 1
network:
  kind: lstm
  embedding_dim: 32
  hidden_size: 100
ngrams:
  order: 0
training:
  epochs: 3
  patience: 50
  batch_size: 128
  batch_tokens: 128000
  learning_rate: 0.001
  learning_rate_decay: 0.97
  l2: 0.001
  weight_decay: 0
  word_dropout: 0
  embedding_dropout: 0
  dropout: 0.5
  averaging: 0
