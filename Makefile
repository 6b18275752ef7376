# Needs Python 3.10 or later, a C++20 compiler and make. Each goal installs the rest in a venv.
PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check -c constraints.txt
NATIVE := $(shell find csrc cmake -type f) CMakeLists.txt setup.py pyproject.toml
CXX_FILES := $(shell find csrc tests/native tests/fuzz -name '*.[ch]pp')
DOWNLOADS := -DFASTFRAMES_DOWNLOADS=$(CURDIR)/build/downloads
export CMAKE_ARGS := $(DOWNLOADS)

.PHONY: demo test bench lint test-python test-others test-versions test-native test-neon wheels clean
.PHONY: fuzz fuzzer soak

demo: .venv-demo/installed
	.venv-demo/bin/fastframes measure ALE/Pong-v5

# In two lanes, one for each core of a small machine. NEON=1 adds test-neon.
test: .venv/installed
	$(MAKE) -j2 $(if $(filter output-sync,$(.FEATURES)),--output-sync) test-python test-others

# For one part: make bench ARGS="-k sample", or ARGS=benchmarks/test_atari.py
bench: .venv-bench/installed
	.venv-bench/bin/python -m pytest $(if $(filter benchmarks/%,$(ARGS)),,benchmarks) --benchmark-quiet $(ARGS)

test-python: .venv/installed
	$(BIN)/python -m pytest $(ARGS)

test-others:
	$(MAKE) lint
	$(MAKE) test-native
	$(MAKE) test-versions
	$(if $(NEON),$(MAKE) test-neon)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

# The wheel: against older releases of gym, Gymnasium and NumPy, and installed as a user would.
test-versions: .venv/installed
	rm -rf build/wheel
	MAKEFLAGS= $(BIN)/python -m build --outdir build/wheel
	$(BIN)/nox

# The sdist and its manylinux wheels, in dist/. Needs python3.10 to python3.13 on the PATH.
wheels: CMAKE_ARGS += -DFASTFRAMES_SYSTEM_LZ4=OFF
wheels: .venv/installed
	rm -f dist/fastframes-*
	$(BIN)/python -m build --sdist
	MAKEFLAGS= $(BIN)/nox --sessions wheel $(ARGS)

# Ninja cannot reach make's job server, so MAKEFLAGS is emptied for it.
comma := ,
define sanitized
	MAKEFLAGS= PATH="$(CURDIR)/$(BIN):$$PATH" cmake -S . -B build/$(1) -G Ninja $(DOWNLOADS) \
		-DFASTFRAMES_NATIVE_TESTS=ON -DFASTFRAMES_WERROR=ON -DFASTFRAMES_SANITIZE=$(2)
	MAKEFLAGS= $(BIN)/cmake --build build/$(1) --parallel 2
	build/$(1)/tests/native/native_tests $(3)
endef

test-native: .venv/installed
	$(call sanitized,asan,address$(comma)undefined)
	$(call sanitized,tsan,thread,threads)

# Needs Clang with libFuzzer: Debian's clang and libclang-rt-dev. `make -j2 fuzz` runs two targets at
# once, and `make fuzz-packet FUZZ_SECONDS=60` one of them. Corpora and findings stay in build/fuzz.
CLANG ?= clang
FUZZ_SECONDS ?= 600
fuzz: fuzz-chunk fuzz-file fuzz-packet fuzz-batch

fuzz-%: fuzzer
	cd build/fuzz && tests/fuzz/fuzz --target=$* --seeds=corpus/$* corpus/$* -artifact_prefix=$*- \
		-max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=20 -malloc_limit_mb=64 \
		-verbosity=0 -print_funcs=0 -print_final_stats=1

fuzzer: .venv/installed
	MAKEFLAGS= PATH="$(CURDIR)/$(BIN):$$PATH" cmake -S . -B build/fuzz -G Ninja $(DOWNLOADS) \
		-DCMAKE_C_COMPILER=$(CLANG) -DCMAKE_CXX_COMPILER=$(subst clang,clang++,$(CLANG)) \
		-DFASTFRAMES_NATIVE_TESTS=ON -DFASTFRAMES_FUZZ=ON -DFASTFRAMES_SYSTEM_LZ4=OFF \
		-DFASTFRAMES_SANITIZE=address,undefined
	MAKEFLAGS= $(BIN)/cmake --build build/fuzz --target fuzz --parallel 2

# For a shorter run: make soak ARGS="--adds 5000000"
soak: .venv/installed
	$(BIN)/python -m tests.replay.soak $(ARGS)

# Needs an aarch64 cross-compiler and qemu: Debian's g++-aarch64-linux-gnu and qemu-user.
test-neon: .venv/installed
	MAKEFLAGS= PATH="$(CURDIR)/$(BIN):$$PATH" cmake -S . -B build/neon -G Ninja $(DOWNLOADS) \
		--toolchain cmake/aarch64.cmake -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_C_FLAGS=-O2 \
		-DFASTFRAMES_NATIVE_TESTS=ON -DFASTFRAMES_WERROR=ON
	MAKEFLAGS= $(BIN)/cmake --build build/neon --target native_tests --parallel 2
	qemu-aarch64 -cpu cortex-a72 build/neon/tests/native/native_tests $(ARGS)

.venv/installed: PACKAGES = -e ".[atari,eval,gif,gym,mobile,pettingzoo,ray,sb3,train]" --group dev
.venv/installed: CMAKE_ARGS += -DFASTFRAMES_WERROR=ON
.venv-demo/installed: PACKAGES = -e ".[atari]"
.venv-bench/installed: PACKAGES = -e ".[bench]"
.venv/installed .venv-demo/installed .venv-bench/installed: $(NATIVE) constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) "pip>=25.1"
	$(@D)/bin/python $(PIP_INSTALL) $(PACKAGES)
	touch $@

clean:
	rm -rf build dist .nox .venv .venv-demo .venv-bench fastframes/*/_core.*.so
