"""Keeping any one row, or one text's passages, from supplying most of a topic.

The start gives up the topics that only one supplier has. `weighing` then thins a supplier that is
long enough to swamp a real topic. At the end, `guard` finds any topic that sampling has left to one
supplier, and `removal` takes that one's counts out.
"""
