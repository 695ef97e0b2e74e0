"""Recurrent layers: the vanilla RNN, LSTM and the GRUs."""
