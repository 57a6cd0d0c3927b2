# The IMDB paper's LSTM units and review lengths. Use it with --preset paper-lstm.
network.hidden_size: {grid: [50, 100, 200]}
text.last_tokens: {grid: [500, 1000]}
