"""The engines of Williams and Borghetti. They search the model under its evidence, without simplifying it."""
