"""The word and character BiLSTM encoder."""
