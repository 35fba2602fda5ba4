"""Loading the core with the package. From then on, it notices if the process is forked."""

import os

from dpfm import _core


def set_up_core() -> None:
    """Prepare the process for OpenMP, and choose the instruction set that DPFM_ISA names."""
    # On macOS our wheel and scikit-learn's each bring a libomp, and the second would abort.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
    wanted = os.environ.get("DPFM_ISA", "").strip().lower()
    if not wanted:
        return
    if wanted not in _core.instruction_sets():
        offered = " and ".join(_core.instruction_sets())
        raise ImportError(f"DPFM_ISA is {wanted!r}, but this machine offers only {offered}.")
    _core.use_instruction_set(wanted)
