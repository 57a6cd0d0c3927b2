network:
  hidden_size: {choice: [32, 64, 128]}
  filters: {choice: [32, 64, 128]}
vectors:
  tuning: {log-uniform: [0.03, 1]}
training:
  learning_rate: {log-uniform: [0.001, 0.01]}
  word_dropout: {uniform: [0, 0.3]}
  embedding_dropout: {uniform: [0, 0.5]}
  dropout: {uniform: [0, 0.5]}
