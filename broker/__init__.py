"""Messages, their msgpack codec, and the transports that carry them."""
