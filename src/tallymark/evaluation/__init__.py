"""Models meet tables: splits, fitting, prediction and scoring."""
