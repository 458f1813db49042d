"""The families of networks. Each owns its network, loss and decoding."""
