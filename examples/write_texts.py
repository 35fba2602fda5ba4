"""Write the standard library's docstrings as text files, with a subfolder for each subject.

One text in five goes to new_texts/, and the others to texts/.
"""

import importlib
import inspect
from pathlib import Path

SUBJECTS = {
    "files": "os pathlib shutil tarfile tempfile zipfile io",
    "network": "socket http.client ftplib imaplib smtplib urllib.request",
    "numbers": "math decimal fractions random statistics",
}


def documented(module_name: str) -> dict[str, str]:
    members = dict(inspect.getmembers(importlib.import_module(module_name)))
    for name, owner in list(members.items()):
        if inspect.isclass(owner):
            members |= {f"{name}.{method}": member for method, member in vars(owner).items()}
    return {
        f"{module_name}.{name}": member.__doc__
        for name, member in members.items()
        if callable(member) and "__" not in name and isinstance(member.__doc__, str)
    }


for subject, modules in SUBJECTS.items():
    names = {text: name for own in modules.split() for name, text in documented(own).items()}
    for at, text in enumerate(text for text in names if len(text) >= 100):
        folder = Path("texts" if at % 5 else "new_texts", subject)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{names[text]}.txt").write_text(text, encoding="utf-8")
