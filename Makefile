# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := dev crosscheck anndata dask docs effects embed plot tables text
NATIVE := $(shell find csrc -name '*.cpp' -o -name '*.hpp')

.PHONY: test pytest quick lint format docs demo picture packages portability sanitize clean

# Many tests start a process, which would compile its imports anew if bytecode were not kept.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive \
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test: lint docs pytest

pytest: $(VENV)/.dev
	$(PYTEST) --durations 8

# For use between commits: the same checks, without the tests that are marked slow.
quick: lint
	$(PYTEST) --quiet -m "not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		--allowlist tests/stubtest_allowlist.txt dpfm._core \
		dpfm._tools.read._parsers dpfm._tools.read._scanner
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(NATIVE)

# The manual, in build/manual. A broken link or anchor fails the build.
docs: $(VENV)/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

demo: $(VENV)/.built
	mkdir -p build
	$(BIN)/python -m dpfm demo --output build/demo.html

picture: demo $(VENV)/.dev
	$(BIN)/python tools/draw_picture.py build/demo.html docs/pictures/report.png
	$(BIN)/python -m tools.draw_walkthroughs

packages:
	PYTHON=$(PYTHON) tools/check_packages.sh

# It needs clang, libomp-dev, qemu-user, g++-aarch64-linux-gnu and mmdebstrap. Without AVX, NumPy
# breaks ties between embeddings' centres in another way, so that checkpoint is rightly refused.
portability:
	CC=clang CXX=clang++ OLDEST=1 PYTHON=$(PYTHON) tools/check_build.sh
	EMULATOR="qemu-x86_64 -cpu Nehalem" PYTHON=$(PYTHON) tools/check_build.sh \
		tests/core/test_kernels.py tests/test_released_files.py -k "not (resumes and embeddings)"
	PYTHON=$(PYTHON) tools/check_arm64.sh tests/core/test_kernels.py

# The core's tests under ASan and UBSan (GCC on Linux), on a copy of the package in build/.
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
sanitize: $(VENV)/.dev
	rm -rf build/sanitize && mkdir -p build/sanitize
	cp -r csrc dpfm tests setup.py pyproject.toml README.md build/sanitize
	find build/sanitize -name '*.so' -delete
	CFLAGS="$(SANITIZERS) -g1" CXXFLAGS="$(SANITIZERS) -g1 -D_GLIBCXX_ASSERTIONS" LDFLAGS="$(SANITIZERS)" \
		$(BIN)/pip install --quiet --no-deps --target build/sanitize/site build/sanitize/
	cp -r build/sanitize/site/dpfm build/sanitize
	cd build/sanitize && ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -m pytest --capture=sys tests/core tests/test_inputs.py \
		tests/read/test_count_files.py tests/read/test_scanner.py

clean:
	rm -rf $(VENV) build dist *.egg-info dpfm/*.so dpfm/_tools/read/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml setup.py $(NATIVE) $(wildcard dpfm/_tools/read/*.pyx) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# The tools are installed by name, since asking for the extra would build the core again.
$(VENV)/.dev: pyproject.toml | $(VENV)/.built
	$(BIN)/python -c "import tomllib; \
		extras = tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']; \
		print(*(r for n in '$(EXTRAS)'.split() for r in extras[n]), sep='\n')" > $@.txt
	$(BIN)/pip install --quiet --no-compile --requirement $@.txt
	touch $@
