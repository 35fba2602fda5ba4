def number_or_name(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
