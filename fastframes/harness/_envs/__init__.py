"""From an id or a factory, to adapters, to a vector of them."""
