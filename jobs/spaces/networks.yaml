# Which network, and how large. Add --min-speed to rule out the slow ones.
network:
  kind: {choice: [lstm-cnn, cnn, bilstm]}
  hidden_size: {integer: [32, 192]}
  filter_width: {choice: [3, 5, [2, 3, 4]]}
training:
  learning_rate: {log-uniform: [0.001, 0.01]}
  dropout: {uniform: [0.1, 0.5]}
