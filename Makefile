# `make demo` and `make test` each do all the set-up. Everything lands in .env/ and build/.

ENV := $(CURDIR)/.env
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))
JOBS ?= $(shell nproc)

# What `make wheel` builds for, and `make test-releases` tests.
PYTHONS ?= 3.11 3.12 3.13 3.14
RELEASES ?= $(shell "$(ENV)/bin/python" -I python/lazuli/_compat/releases.py)
RELEASE_TESTS ?= tests/compat tests/ops tests/lazy/test_faults.py tests/lazy/test_traps.py \
                 tests/lazy/test_capture.py tests/threads --deselect tests/threads/test_processes.py::test_native
# For `make install`: the Python of the caller's own path.
PYTHON ?= $(USERS_PYTHON)
USERS_PYTHON := $(shell command -v python3)
# For `make install-check`. One from outside .env/ has the system's libraries, as a user's has.
WHEEL_PYTHON := $(or $(shell command -v python3.11),$(ENV)/bin/python)

export PATH := $(ENV)/bin:$(PATH)
export PYTHONNOUSERSITE := 1
# Lets a second checkout reuse the objects that the first one compiled.
export CCACHE_BASEDIR := $(CURDIR)

COMPILERS := CC=gcc CXX=g++ CMAKE_PREFIX_PATH="$(ENV)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS)
INSTALL := -m pip install --verbose --no-build-isolation --no-deps --editable

CXX_FILES := $(shell find include src tools tests examples -name '*.cpp' -o -name '*.[ch]')
BUILD_INPUTS := CMakeLists.txt pyproject.toml $(shell find cmake include src tools -type f -o -type d) \
                $(shell find python -name '*.py')

.PHONY: build demo test test-slow backend-test interop interop-suite conformance conformance-outside zoo fuzz \
        sanitize sanitize-threads soak build-separately op-table ab wheel install install-check \
        runtime-aarch64 test-arm runtime-wheel fuzz-loader files-suite \
        test-releases test-nightly gpu-bundle gpu-check gpu-rehearsal lint format clean

build: build/installed

demo: build
	"$(ENV)/bin/lazuli" demo

test: build
	"$(ENV)/bin/ninja" -C build -j $(JOBS) native_tests
	"$(ENV)/bin/lit" -sv tests/lit
	"$(ENV)/bin/python" -m pytest --numprocesses $(JOBS) -m "not slow"
	"$(ENV)/bin/python" -m pytest --numprocesses $(JOBS) tests/ops -k "not export" --backend=xla_cpu --one-in=11

test-slow: build
	"$(ENV)/bin/python" -m pytest --numprocesses $(JOBS) -m slow

backend-test: build
	@test -n "$$BACKEND" || { echo "Name the backend: make backend-test BACKEND=reference"; exit 1; } >&2
	"$(ENV)/bin/python" -m pytest --numprocesses $(JOBS) tests/ops -k "not export" \
	  --backend="$$BACKEND" --expected-failures="$$FAILURES" $(OPTIONS)

interop: build build/interop/installed
	build/interop/bin/python -m pytest tests/interop/check_tools.py
	cd tests && ../build/interop/bin/python -m interop.speed

interop-suite: build build/interop/installed
	cd tests && ../build/interop/bin/python -m interop.suite $(OPTIONS)

# Other projects' tools stay out of .env/. torch-mlir uses the PyTorch that is there.
build/interop/installed: .env/created tests/interop/requirements.txt
	"$(ENV)/bin/python" -m venv --clear --system-site-packages build/interop
	build/interop/bin/python -m pip install --requirement tests/interop/requirements.txt
	build/interop/bin/python -m pip install --no-deps torch-mlir==20261001
	touch $@

conformance-outside: build build/interop/installed
	cd tests && ../build/interop/bin/python -m conformance --front-ends xla arm $(OPTIONS)

conformance: build
	cd tests && "$(ENV)/bin/python" -m conformance $(OPTIONS)

zoo: build
	cd tests && "$(ENV)/bin/python" -m zoo $(OPTIONS)

fuzz: build
	cd tests && "$(ENV)/bin/python" -m fuzz.programs && "$(ENV)/bin/python" -m fuzz.variants
	cd tests && "$(ENV)/bin/python" -m fuzz.texts && "$(ENV)/bin/python" -m fuzz.texts --bytecode

# Python leaks by design. The C++ library comes early so that the sanitizer can see exceptions.
sanitize: build
	"$(ENV)/bin/ninja" -C build -j $(JOBS) sanitized
	LD_PRELOAD="$(ENV)/lib/libasan.so $(ENV)/lib/libstdc++.so $(CURDIR)/build/with-sanitizers/liblazuli.so" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  "$(ENV)/bin/python" -m pytest --numprocesses $(JOBS) --capture=sys -k "not export and not compile" \
	  tests/cpu tests/fuzz tests/lazy/test_errors.py $(patsubst %,tests/ops/test_%.py,layers order vision)

sanitize-threads: build
	$(COMPILERS) cmake -S . -B build/threads -G Ninja -DLAZULI_WITH_PYTORCH=OFF \
	  -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread"
	"$(ENV)/bin/ninja" -C build/threads -j $(JOBS) threaded_runtime threaded_cache threaded_sessions
	build/threads/threaded_runtime
	"$(ENV)/bin/python" -c "import lazuli, torch; lazuli.build(lazuli.export(torch.nn.Linear(6, 3), \
	  (torch.ones(2, 6),), dynamic_shapes=[{0: torch.export.Dim('batch')}]), 'build/threads/layer.lazuli')"
	build/threads/threaded_sessions build/threads/layer.lazuli
	rm -rf build/threads/kernels
	LAZULI_CACHE_DIR="$(CURDIR)/build/threads/kernels" build/threads/threaded_cache

# Ten minutes of changed .lazuli files, under the sanitizers.
fuzz-loader: build
	$(COMPILERS) cmake -S . -B build/loader -G Ninja -DLAZULI_RUNTIME_ONLY=ON -DCMAKE_CXX_FLAGS="-O1 -g1 \
	  -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
	"$(ENV)/bin/ninja" -C build/loader -j $(JOBS) fuzz_loader
	cd tests && "$(ENV)/bin/python" -m fuzz.loader_seeds ../build/loader
	build/loader/fuzz_loader 600 seconds build/loader/last build/loader/*.lazuli

files-suite: build
	cd tests && "$(ENV)/bin/python" -m files.suite $(OPTIONS)

soak: build
	cd tests && "$(ENV)/bin/python" -m threads.soak $(OPTIONS)

# The runtime and lazuli-run for aarch64, installed in build/aarch64/installed/.
ARM_TOOLS := $(CURDIR)/build/arm-tools
runtime-aarch64: .env/created $(ARM_TOOLS)/bin/qemu-execve-aarch64
	export PATH="$$PATH:$(ARM_TOOLS)/bin" && \
	  cmake -S . -B build/aarch64 -G Ninja --toolchain cmake/aarch64.cmake -DLAZULI_RUNTIME_ONLY=ON \
	    -DCMAKE_BUILD_TYPE=Release -DCMAKE_INCLUDE_PATH="$(ENV)/include" && \
	  cmake --build build/aarch64 -j $(JOBS) && cmake --install build/aarch64 --prefix build/aarch64/installed

$(ARM_TOOLS)/bin/qemu-execve-aarch64:
	"$(CONDA)" create --yes --quiet --prefix "$(ARM_TOOLS)" --channel conda-forge \
	  gxx_linux-aarch64=15 sysroot_linux-aarch64=2.28 qemu-execve-aarch64

# $(1) is a processor. The first below has the dot-product instructions, and the second has not.
emulated = LAZULI_RUN_AARCH64="$(ARM_TOOLS)/bin/qemu-execve-aarch64 -cpu $(1) \
  -L $(ARM_TOOLS)/aarch64-conda-linux-gnu/sysroot $(CURDIR)/build/aarch64/lazuli-run" \
  "$(ENV)/bin/python" -m pytest --numprocesses $(JOBS)
test-arm: build runtime-aarch64
	$(call emulated,neoverse-n1) tests/files/test_results.py tests/ops -k "test_results or export" $(OPTIONS)
	$(call emulated,cortex-a72) tests/files/test_results.py -k quantized

# The usual build joins files, which can hide a missing include.
build-separately: .env/created
	$(COMPILERS) cmake -S . -B build/separate -G Ninja -DCMAKE_UNITY_BUILD=OFF -DCMAKE_CXX_FLAGS=-O0
	"$(ENV)/bin/ninja" -C build/separate -j $(JOBS)

op-table: conformance
	"$(ENV)/bin/python" tests/op_table.py

# The base's install is editable too, so that it hides the checkout's in the shared environment.
# A base that was written for a newer glibc does not name the libraries that ours keeps apart.
ab: build
	@test -n "$$BASE" || { echo "Name the commit to compare with: make ab BASE=main~1"; exit 1; } >&2
	rm -rf build/ab && mkdir -p build/ab/source
	git archive --output build/ab/source.tar --end-of-options "$$BASE"
	tar -xf build/ab/source.tar -C build/ab/source
	"$(ENV)/bin/python" -m venv --system-site-packages build/ab/env
	$(COMPILERS) LDFLAGS="-ldl -pthread" build/ab/env/bin/python $(INSTALL) build/ab/source
	"$(ENV)/bin/lazuli" bench compare build/ab/env "$(ENV)" $(OPTIONS) --output build/ab

wheel: $(PYTHONS:%=wheel-%)

wheel-%: build-wheel/python%/bin/python .env/created
	rm -f dist/torch_lazuli-*-cp$(subst .,,$*)-*.whl
	$(COMPILERS) packaging/build_wheel.sh "$(CURDIR)/$<" dist $(RELEASES)

.PRECIOUS: build-wheel/python%/bin/python
build-wheel/python%/bin/python:
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/build-wheel/python$*" --channel conda-forge python=$*

runtime-wheel: .env/created
	$(COMPILERS) packaging/build_runtime_wheel.sh dist

install: .env/created
	rm -rf build-wheel/own
	$(COMPILERS) packaging/build_wheel.sh "$(PYTHON)" build-wheel/own
	$(COMPILERS) packaging/build_runtime_wheel.sh build-wheel/own
	"$(ENV)/bin/pip" --python "$(PYTHON)" install --force-reinstall --no-deps build-wheel/own/*.whl
	"$(ENV)/bin/pip" --python "$(PYTHON)" install "$$(echo build-wheel/own/torch_lazuli-*.whl)[demo]"

install-check: wheel-3.11 runtime-wheel
	PATH="$${PATH#*:}" packaging/check_install.sh "$(WHEEL_PYTHON)" "$(CONDA)"

# The first Python tries every release, and each other one the last release.
test-releases: wheel
	set -e; releases="$(RELEASES)"; for python in $(PYTHONS); do \
	  for release in $$releases; do \
	    JOBS=$(JOBS) packaging/test_release.sh "$(CURDIR)/build-wheel/python$$python/bin/python" \
	      "$(CURDIR)"/dist/torch_lazuli-*-cp$$(echo $$python | tr -d .)-*.whl "torch==$$release.*" \
	      $(RELEASE_TESTS); \
	  done; releases=$(lastword $(RELEASES)); \
	done

test-nightly: build-wheel/python$(lastword $(PYTHONS))/bin/python .env/created
	@test -n "$$PIP_EXTRA_INDEX_URL" || { echo "Set PIP_EXTRA_INDEX_URL to the index of PyTorch's nightly builds."; exit 1; } >&2
	PIP_PRE=1 JOBS=$(JOBS) packaging/test_release.sh "$(CURDIR)/$<" "" torch $(RELEASE_TESTS)

# All that a machine with Python 3.12 and PyTorch 2.11 needs, beside the checkout.
gpu-bundle: build-wheel/python3.12/bin/python .env/created
	rm -rf build/gpu-bundle
	$(COMPILERS) ONLY_THE_PACKAGE=1 packaging/build_wheel.sh "$(CURDIR)/$<" build/gpu-bundle 2.11

# It builds nothing, and uses the caller's Python.
gpu-check:
	PYTHONPATH=tests "$(PYTHON)" -m gpu_check $(OPTIONS)

gpu-rehearsal: gpu-bundle
	packaging/rehearse_gpu_check.sh "$(CURDIR)/build-wheel/python3.12/bin/python" $(OPTIONS)

lint: build
	"$(ENV)/bin/ruff" check
	"$(ENV)/bin/ruff" format --check
	"$(ENV)/bin/mypy"
	"$(ENV)/bin/actionlint" .github/workflows/*.yml
	@"$(ENV)/bin/clang-format" --dry-run --Werror $(CXX_FILES)
	"$(ENV)/bin/run-clang-tidy" -p build -j $(JOBS) -quiet
	"$(ENV)/bin/clang-tidy" --quiet examples/simulator/simulator.cpp -- -std=c++20 -isystem "$(ENV)/include"

format: .env/created
	"$(ENV)/bin/ruff" check --fix-only
	"$(ENV)/bin/ruff" format
	@"$(ENV)/bin/clang-format" -i $(CXX_FILES)

clean:
	rm -rf build build-wheel

.env/created: environment.yml
	@test -n "$(CONDA)" || { \
	  echo "Lazuli gets PyTorch, MLIR and gcc from conda-forge, and needs micromamba, mamba or conda."; \
	  echo "To install micromamba, see"; \
	  echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"; \
	  exit 1; } >&2
	rm -rf .env build
	"$(CONDA)" env create --yes --prefix "$(ENV)" --file environment.yml
	touch $@

build/installed: .env/created $(BUILD_INPUTS)
	$(COMPILERS) "$(ENV)/bin/python" $(INSTALL) .
	touch $@
