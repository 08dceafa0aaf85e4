"""The context windows that targets have been caught cutting prompts to."""
