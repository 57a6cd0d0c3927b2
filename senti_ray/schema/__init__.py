"""Fields, column inference, labels, score columns and the validation split."""
