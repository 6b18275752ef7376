"""`StepBuffer`, on a store of frames."""
