import re
from collections.abc import Callable
from typing import final

@final
class CharacterKinds:
    def __init__(self, classify: Callable[[str], int]) -> None: ...

@final
class CharacterSet:
    def __init__(self, pattern: re.Pattern[str]) -> None: ...
    def occurs_in(self, text: str) -> bool: ...

def find_words(text: str, digits_may_lead: bool, with_scraps: bool) -> list[str]: ...
