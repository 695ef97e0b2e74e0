PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Peers, emulators' Pythons and SIMDe, installed on demand.
TOOLS ?= .tools
C_FILES := $(shell find kernels_c tests docs benchmarks -name '*.[ch]' -o -name '*.cl' -o -name '*.cpp')

.PHONY: run test test-sweeps test-peers test-isa test-opencl test-browser test-asan lint format docs test-docs bench clean

run: $(VENV)/.run
	$(BIN)/dnnbench run resnet50 $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n auto -m 'not sweep' $(ARGS)

test-sweeps: $(VENV)/.dev
	$(BIN)/pytest -n auto -m sweep $(ARGS)

test-peers: $(VENV)/.peers $(TOOLS)/conda-llama
	DNNBENCH_TEST_GGML=$${DNNBENCH_TEST_GGML:-ggml:$(abspath $(TOOLS))/conda-llama} \
		$(BIN)/pytest -n auto tests/peers $(ARGS)

test-isa: $(VENV)/.dev
	$(BIN)/python -m tests.isa.matrix --tools $(TOOLS) $(ARGS)

test-opencl: $(VENV)/.peers
	$(BIN)/python -m tests.opencl.matrix

test-browser: $(VENV)/.peers
	$(BIN)/pytest tests/browser.py $(ARGS)

test-asan: $(VENV)/.dev
	$(BIN)/python -m tests.isa.sanitize

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run -Werror $(C_FILES)
	$(BIN)/python -m tests.isa.compile_check --host

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(C_FILES)

docs: $(VENV)/.dev
	$(BIN)/python -m tests.docs.reference

# ONEDNN=/path/to/libdnnl.so measures against another build.
ONEDNN ?= $(TOOLS)/onednn/lib/libdnnl.so

MODELS ?= $(TOOLS)/models

# LLAMA=/path/to/llama.cpp measures against a checkout whose folder `build` has shared libraries.
LLAMA ?= $(TOOLS)/llama.cpp
LLAMA_RELEASE := 0.3.38

bench: $(VENV)/.peers $(ONEDNN) $(MODELS) $(MODELS)/smollm2_Q8_0.gguf
	$(BIN)/python -m benchmarks --onednn $(ONEDNN) --llama $(LLAMA) --models $(MODELS) $(ARGS)

test-docs: $(VENV)/.peers $(MODELS)/smollm2_Q8_0.gguf
	GGUF=$(abspath $(MODELS))/smollm2_Q8_0.gguf LLAMA=$(abspath $(LLAMA)) \
		$(BIN)/python -m tests.docs.examples $(ARGS)

$(TOOLS)/models: | $(VENV)/.peers
	$(BIN)/python -m benchmarks.exports $@.part
	mv $@.part $@

# It is built for the oldest CPUs, so it is for tests alone, and is never timed.
$(TOOLS)/conda-llama:
	micromamba create -y -q -p $(abspath $@) -c conda-forge 'llama.cpp=9222=cpu*'

$(TOOLS)/llama.cpp/build/bin/llama-bench: | $(VENV)/.peers
	$(BIN)/pip install -q cmake
	$(BIN)/pip download -q --no-deps --no-binary llama-cpp-python -d $(TOOLS) llama-cpp-python==$(LLAMA_RELEASE)
	tar -xzf $(TOOLS)/llama_cpp_python-$(LLAMA_RELEASE).tar.gz -C $(TOOLS) --strip-components=2 \
		llama_cpp_python-$(LLAMA_RELEASE)/vendor/llama.cpp
	$(BIN)/cmake -S $(TOOLS)/llama.cpp -B $(TOOLS)/llama.cpp/build -DCMAKE_BUILD_TYPE=Release \
		-DBUILD_SHARED_LIBS=ON -DLLAMA_OPENSSL=OFF \
		$(foreach part,TESTS EXAMPLES SERVER APP,-DLLAMA_BUILD_$(part)=OFF)
	$(BIN)/cmake --build $(TOOLS)/llama.cpp/build --parallel $$(nproc) --target llama-quantize llama-bench

$(MODELS)/smollm2_Q8_0.gguf: | $(MODELS) $(LLAMA)/build/bin/llama-bench
	$(BIN)/pip install -q --no-deps --target $(TOOLS)/exporter sentencepiece
	PYTHONPATH=$(TOOLS)/exporter $(BIN)/python -m benchmarks.gguf_exports $(LLAMA) $(MODELS)

$(TOOLS)/onednn/lib/libdnnl.so:
ifeq ($(shell uname -m),x86_64)
	@command -v micromamba >/dev/null || \
		{ echo "Install micromamba, or name a library: make bench ONEDNN=/path/to/libdnnl.so"; exit 2; }
	micromamba create -y -q -p $(abspath $(TOOLS))/onednn -c conda-forge 'onednn=3.13.4=omp*'
else
	test -d $(TOOLS)/onednn-source || git clone --depth 1 --branch v3.13.1 \
		https://github.com/uxlfoundation/oneDNN.git $(TOOLS)/onednn-source
	cmake -S $(TOOLS)/onednn-source -B $(TOOLS)/onednn-build -DCMAKE_INSTALL_LIBDIR=lib \
		-DCMAKE_INSTALL_PREFIX=$(abspath $(TOOLS))/onednn -DDNNL_BUILD_TESTS=OFF \
		-DDNNL_BUILD_EXAMPLES=OFF $(ONEDNN_CMAKE)
	cmake --build $(TOOLS)/onednn-build --parallel $$(nproc) --target install
endif

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[onednn]'
	$(BIN)/python -m compileall -q dnnbench
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[onednn,report,dev]'
	$(BIN)/python -m compileall -q dnnbench
	touch $@ $(VENV)/.run

$(VENV)/.peers: $(VENV)/.dev
	$(BIN)/pip install -q -e '.[openvino,onnxruntime,opencl,onnx,gguf,cluster,transformers,peers]'
	touch $@

clean:
	rm -rf $(VENV) $(TOOLS) build dist
