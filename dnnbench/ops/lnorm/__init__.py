"""Layer normalization, and with flag M its root-mean-square form."""
