"""From a call's arguments to its batch: selection, draws, delivery and the iterator."""
