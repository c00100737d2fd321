"""Keep private values from the model, which sees placeholders such as [EMAIL_1] in their place."""
