"""The one grower, for forests and CART. An argument that is None removes its branches at compile time."""
