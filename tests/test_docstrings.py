"""Every public name is documented, and the examples run."""

import doctest
import inspect
import re

import pytest

import dpfm


def public_objects():
    for module in (dpfm, dpfm.plot, dpfm.quality):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
            for own, member in inspect.getmembers(value) if inspect.isclass(value) else ():
                function = inspect.unwrap(getattr(member, "fget", member))
                if own[0] != "_" and getattr(function, "__module__", "").startswith("dpfm"):
                    yield f"{name}.{own}", member


PUBLIC = dict(public_objects())


def section(text, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(\n\w+\n---|\Z)", text, re.DOTALL | re.MULTILINE)
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_arguments_and_results_are_described(name):
    value, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert text
    if isinstance(value, property):
        return
    entries = section(text, "Attributes" if value is dpfm.Layer else "Parameters")
    heads = " ".join(re.findall(r"^\S[^:\n]*", entries, re.MULTILINE))
    signature = inspect.signature(value)
    assert set(signature.parameters) - {"self"} <= set(re.findall(r"\w+", heads))
    if not inspect.isclass(value) and signature.return_annotation is not None:
        assert section(text, "Returns")


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in (PUBLIC[name].__doc__ or "")])
def test_examples_run(name):
    names = {public: getattr(dpfm, public) for public in dpfm.__all__} | {"dpfm": dpfm}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
