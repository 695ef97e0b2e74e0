"""Binary convolution: a convolution whose data and weights are +1 and -1, packed as bits."""
