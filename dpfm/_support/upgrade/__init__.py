"""What earlier releases saved, brought up to date. Each step works on dicts, lists and arrays."""

from typing import Any

Tree = dict[str, Any]
