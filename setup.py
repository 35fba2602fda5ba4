"""Builds the native core, with OpenMP where the compiler has it, and the parsers."""

import os
import sys
import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import Extension, setup
from setuptools.errors import CompileError, LinkError

OPENMP_PROBE = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }\n"


class BuildWithOpenMP(build_ext):
    def run(self) -> None:
        """Also put the extensions beside the source, which Python imports in a clone's folder."""
        super().run()
        if not self.inplace:
            self.copy_extensions_to_source()

    def build_extensions(self) -> None:
        compile_flags, link_flags = self.openmp_flags()
        core = self.extensions[0]
        core.extra_compile_args += compile_flags
        core.extra_link_args += link_flags
        super().build_extensions()

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        if os.environ.get("DPFM_NO_OPENMP"):
            return [], []
        candidates = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
        for compile_flags, link_flags in candidates:
            with tempfile.TemporaryDirectory() as folder:
                source = Path(folder, "probe.cpp")
                source.write_text(OPENMP_PROBE)
                try:
                    objects = self.compiler.compile(
                        [str(source)], output_dir=folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_shared_object(
                        objects, str(Path(folder, "probe.so")), extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        print("warning: OpenMP was not found, so dpfm will run on one thread", file=sys.stderr)
        return [], []


ParallelCompile("DPFM_BUILD_JOBS", max=8).install()
setup(
    cmdclass={"build_ext": BuildWithOpenMP},
    ext_modules=[
        Pybind11Extension(
            "dpfm._core",
            sorted(glob("csrc/**/*.cpp", recursive=True)),
            depends=sorted(glob("csrc/**/*.hpp", recursive=True)),
            cxx_std=20,
            extra_compile_args=["-O3", "-fno-math-errno", "-fno-wrapv", "-Wall", "-Wextra"],
        ),
        *cythonize(
            [
                Extension(f"dpfm._tools.read.{name}", [f"dpfm/_tools/read/{name}.pyx"])
                for name in ("_parsers", "_scanner")
            ],
            build_dir="build/cython",
        ),
    ],
)
