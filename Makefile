# Needs Python 3.10 or later, a C++20 compiler and make. Each goal installs the rest in a venv.
PYTHON ?= python3
BIN := .venv/bin
TOOLS := .venv-tools/bin
# Only the Python modules that are imported get compiled, and each of them once.
unexport PYTHONDONTWRITEBYTECODE
PIP_INSTALL := -m pip install --no-compile --quiet --disable-pip-version-check -c constraints.txt
NATIVE := $(shell find csrc cmake -type f) CMakeLists.txt setup.py
CXX_FILES := $(shell find csrc tests/native tests/fuzz -name '*.[ch]pp')
DOWNLOADS := -DFASTFRAMES_DOWNLOADS=$(CURDIR)/build/downloads
export CMAKE_ARGS := $(DOWNLOADS)
# Or ccache takes no file with a precompiled header, and shares none between build folders.
export CCACHE_SLOPPINESS := pch_defines,time_macros
export CCACHE_BASEDIR := $(CURDIR)

.PHONY: demo check test bench docs lint modules test-python test-versions test-native
.PHONY: test-long test-lerobot modules-lerobot test-ports test-neon test-windows compile-macos
.PHONY: release wheels test-gpu bench-gpu require-gpu fuzz fuzzer soak clean

demo: .venv-demo/installed
	.venv-demo/bin/fastframes measure ALE/Pong-v5

# The goals that these take run side by side. Each lists its longest first, so that both cores of a
# small machine stay busy to the end.
IN_TURN := $(if $(filter output-sync,$(.FEATURES)),--output-sync) --no-print-directory
TWO_JOBS := -j2 $(IN_TURN)
ALL_CORES = -j$(shell nproc) $(IN_TURN)

# The quick loop: the linters, the core's tests if it has changed since they last passed here, and
# the tests of storage that are not marked `long`.
check:
	$(MAKE) $(ALL_CORES) lint modules build/asan/passed \
		$(addprefix pytest-,rest reading replay wrappers) MARKS="$(MARKS) and not long"

build/asan/passed: $(NATIVE) $(CXX_FILES)
	mkdir -p $(@D) && touch $@.next
	$(MAKE) test-native ARGS=
	mv $@.next $@

# With ARGS it only runs pytest with them. It must need no package of the system.
test:
ifdef ARGS
	$(MAKE) test-python
else
	$(MAKE) $(TWO_JOBS) lint modules $(addprefix pytest-,harness rest distributed reading replay wrappers)
endif

# What a release needs beyond `test`: the core under sanitizers, rendering with dm_control, the real
# LeRobot, learning to a score, the slowest tests on Ray, and older libraries. Needs micromamba, and
# Debian's doctest-dev and libosmesa6.
test-long:
	$(MAKE) $(TWO_JOBS) test-lerobot pytest-release test-native test-versions

# For one part: make bench ARGS="-k sample", or ARGS=benchmarks/test_atari.py
bench: .venv-bench/installed modules-lerobot
	.venv-bench/bin/python -m pytest $(if $(filter benchmarks/%,$(ARGS)),,benchmarks) --benchmark-quiet $(ARGS)

# The manual as a site, in build/docs. A broken link or a warning fails it.
docs: .venv/installed modules
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning docs build/docs

# Both need an NVIDIA GPU. GPU_PYTHON names an interpreter that already has a CUDA build of PyTorch,
# and this package with `[sb3,train]` and the `gpu` group, in place of the venv that they would install.
GPU_PYTHON ?= .venv-gpu/bin/python
test-gpu: require-gpu
	$(GPU_PYTHON) -m pytest tests/device --device cuda $(ARGS)

bench-gpu: require-gpu
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

require-gpu:
	@nvidia-smi -L 2>/dev/null | grep -q GPU || \
		{ echo "This goal needs an NVIDIA GPU, but nvidia-smi lists none." >&2; exit 1; }
	$(if $(filter .venv-gpu/%,$(GPU_PYTHON)),$(MAKE) .venv-gpu/installed modules)
	@$(GPU_PYTHON) -c "import torch; exit(0 if torch.cuda.is_available() else \
		f'This goal needs CUDA, but PyTorch {torch.__version__} finds no device.')"

test-python: .venv/installed modules
	$(BIN)/python -m pytest $(ARGS)

# Each part has a process of its own: forks and garbage collection are slow in one that has imported
# every library.
MARKS := not slow and not release
READING := $(addprefix tests/replay/,adding growth reading)
pytest-%: PART = tests/$*
pytest-reading: PART = $(READING)
pytest-replay: PART = tests/replay $(addprefix --ignore=,$(READING))
pytest-rest: PART = $(addprefix --ignore=tests/,distributed harness replay wrappers)
# PyTorch's idle threads would spin on the core that the other job needs.
pytest-%: export OMP_WAIT_POLICY = passive
pytest-%: .venv/installed modules
	$(BIN)/python -m pytest --quiet -m "$(MARKS)" $(PART)

test-lerobot: modules-lerobot
	.venv-lerobot/bin/python -m pytest tests/lerobot $(ARGS)

pytest-release: .venv/installed modules
	$(BIN)/python -m pytest -m release $(shell grep -rl --include="*.py" mark.release tests)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m tests.layers
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

# The wrappers and drop-ins, against older releases of gym, Gymnasium and NumPy.
test-versions: modules
	$(TOOLS)/nox --sessions compat

# All that only a release needs: the long tests, the wheels, and an install from the git URL.
release: test-long wheels
	MAKEFLAGS= $(TOOLS)/nox --sessions install_from_git

# The sdist and a tested manylinux wheel for each Python, in dist/. Needs python3.10 to python3.15 on
# the PATH. For one of them: make wheels ARGS="--python 3.12"
wheels: CMAKE_ARGS += -DFASTFRAMES_SYSTEM_LZ4=OFF $(CACHED)
wheels: .venv-tools/installed
	rm -f dist/fastframes-*
	$(TOOLS)/python -m build --sdist
	MAKEFLAGS= $(TOOLS)/nox --sessions wheel $(ARGS)

# Ninja cannot reach make's job server, so MAKEFLAGS is emptied for it.
CMAKE := MAKEFLAGS= PATH="$(CURDIR)/$(TOOLS):$$PATH" cmake
CACHED := $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
CONFIGURE := $(CMAKE) -S . -G Ninja $(DOWNLOADS) $(CACHED) -DFASTFRAMES_BUILD=tests

# The compiled modules, in place in fastframes/. Only what has changed is compiled again.
modules: build/modules/build.ninja
	$(CMAKE) --build build/modules
	$(CMAKE) --install build/modules --prefix .

build/modules/build.ninja: .venv-tools/installed
	$(CMAKE) -S . -G Ninja -B build/modules $(DOWNLOADS) $(CACHED) -DCMAKE_BUILD_TYPE=Release \
		-DFASTFRAMES_WERROR=ON -DPython_EXECUTABLE=$(CURDIR)/$(TOOLS)/python

# The same for LeRobot's Python. After `modules`, ccache has nearly all of it.
modules-lerobot: .venv-lerobot/installed modules
	$(CMAKE) -S . -G Ninja -B build/lerobot $(DOWNLOADS) $(CACHED) -DCMAKE_BUILD_TYPE=Release \
		-DFASTFRAMES_WERROR=ON -DPython_EXECUTABLE=$(CURDIR)/.venv-lerobot/bin/python
	$(CMAKE) --build build/lerobot
	$(CMAKE) --install build/lerobot --prefix .

comma := ,
define sanitized
	$(CONFIGURE) -B build/$(1) -DFASTFRAMES_WERROR=ON -DFASTFRAMES_SANITIZE=$(2)
	$(CMAKE) --build build/$(1) --target $(3) --parallel 2
	build/$(1)/tests/native/$(3) $(4) $(ARGS)
endef

# Needs Debian's doctest-dev. For one test: make test-native ARGS="--test-case='*crc32c'"
test-native: .venv-tools/installed
	$(call sanitized,asan,address$(comma)undefined,native_tests)
	$(call sanitized,tsan,thread,thread_tests,--test-case="threads*")

# The core on the systems that a Linux x86-64 machine can compile for, and the Python as they see it.
test-ports: test-neon test-windows compile-macos .venv/installed
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin

define cross_compiled
	$(CONFIGURE) -B build/$(1) --toolchain cmake/$(2).cmake -DFASTFRAMES_WERROR=ON \
		-DCMAKE_CXX_FLAGS=-O2 -DCMAKE_C_FLAGS=-O2
	$(CMAKE) --build build/$(1) --target native_tests --parallel 2
endef

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-neon: .venv-tools/installed
	$(call cross_compiled,neon,aarch64)
	qemu-aarch64 -cpu cortex-a72 build/neon/tests/native/native_tests $(ARGS)

# Needs Debian's g++-mingw-w64-x86-64-posix, wine and wine64.
test-windows: .venv-tools/installed
	$(call cross_compiled,windows,mingw)
	WINEPREFIX="$(CURDIR)/build/wine" WINEDEBUG=-all \
		wine build/windows/tests/native/native_tests.exe $(ARGS) </dev/null

# Compiles and links both modules for macOS on Arm. Nothing here can run them.
compile-macos: .venv-tools/installed
	$(TOOLS)/python $(PIP_INSTALL) --group macos
	$(CMAKE) -S . -G Ninja -B build/macos --toolchain cmake/macos.cmake $(DOWNLOADS) \
		-DCMAKE_BUILD_TYPE=Release -DFASTFRAMES_WERROR=ON -DFASTFRAMES_SYSTEM_LZ4=OFF \
		-DPython_EXECUTABLE=$(CURDIR)/$(TOOLS)/python
	$(CMAKE) --build build/macos --parallel 2

# Needs Clang with libFuzzer: Debian's clang and libclang-rt-dev. `make -j2 fuzz` runs two targets at
# once, and `make fuzz-packet FUZZ_SECONDS=60` one of them. Corpora and findings stay in build/fuzz.
CLANG ?= clang
FUZZ_SECONDS ?= 600
fuzz: fuzz-chunk fuzz-file fuzz-entry fuzz-packet fuzz-batch

fuzz-%: fuzzer
	cd build/fuzz && tests/fuzz/fuzz --target=$* --seeds=corpus/$* corpus/$* -artifact_prefix=$*- \
		-max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=20 -malloc_limit_mb=64 \
		-verbosity=0 -print_funcs=0 -print_final_stats=1

fuzzer: .venv-tools/installed
	$(CONFIGURE) -B build/fuzz \
		-DCMAKE_C_COMPILER=$(CLANG) -DCMAKE_CXX_COMPILER=$(subst clang,clang++,$(CLANG)) \
		-DFASTFRAMES_FUZZ=ON -DFASTFRAMES_SYSTEM_LZ4=OFF -DFASTFRAMES_SANITIZE=address,undefined
	$(CMAKE) --build build/fuzz --target fuzz --parallel 2

# For a shorter run: make soak ARGS="--adds 5000000"
soak: .venv/installed modules
	$(BIN)/python -m tests.replay.soak $(ARGS)

.venv/installed: PACKAGES = -e ".[atari,convert,eval,gif,gym,mobile,pettingzoo,ray,sb3,torchrl,train]" --group dev
.venv/installed .venv-bench/installed .venv-gpu/installed: CMAKE_ARGS += -DFASTFRAMES_BUILD=nothing
.venv-demo/installed: PACKAGES = ".[atari]"
.venv-bench/installed: PACKAGES = -e ".[bench]"
.venv-gpu/installed: PACKAGES = -e ".[sb3,train]" --group gpu
.venv-tools/installed: PACKAGES = --group tools
.venv-demo/installed: $(NATIVE) $(shell find fastframes -name '*.py')
.venv/installed .venv-demo/installed .venv-bench/installed .venv-gpu/installed \
		.venv-tools/installed: \
		constraints.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) "pip>=25.1"
	$(@D)/bin/python $(PIP_INSTALL) $(PACKAGES)
	touch $@

# LeRobot needs another Python and an older PyTorch, and conda-forge has one without CUDA.
.venv-lerobot/installed:
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
		python=3.12 pytorch-cpu=2.10 torchvision torchcodec ffmpeg "numpy<2.3" pip
	$(@D)/bin/python -m pip install --no-compile --quiet --disable-pip-version-check \
		"lerobot[dataset,diffusion,training]==0.6.1" lerobot-lancedb cython h5py pybind11 pytest
	touch $@

clean:
	rm -rf build dist .nox .venv .venv-* fastframes/*/_core.*.so
