"""A vision-language model as a second judge."""
