"""The classifier's rule, which is fitted after the topics or along with them."""
