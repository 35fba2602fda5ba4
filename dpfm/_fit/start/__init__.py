"""The start of every fit: rotate the leading directions, relax the topics, then cut and join them.

None of it is an exact step. It works on a sample in this process, so Gibbs sampling, SVI and a
cluster all begin alike. docs/model.md has the method.
"""
