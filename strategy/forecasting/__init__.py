"""Labels, features and the rolling models that forecast the next rise and fall."""
