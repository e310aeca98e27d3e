# Each target does its own set-up. `make run MODEL=... ARGS="--port 9000"` serves another model.

# `make run` serves the first of these that fits in memory and downloads. The best is first.
DEFAULT_MODELS := HuggingFaceTB/SmolLM3-3B Qwen/Qwen3-0.6B \
                  ibm-granite/granite-3.1-1b-a400m-instruct HuggingFaceTB/SmolLM2-135M-Instruct
JOBS ?= $(shell nproc)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tandem
# The peer is compiled and tuned for one kind of processor.
PROCESSOR = $(shell grep -m1 -E '^(flags|Features)' /proc/cpuinfo | cksum | cut -d' ' -f1)
CMAKE_FLAGS := -G Ninja --log-level=WARNING -DTANDEM_WERROR=$(if $(CI),ON,OFF)
# Each library as one file: the quickest from cold, and it shows a clash of names between batches.
UNITY := -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
SOURCES = $(shell find src tests bench -name '*.cc' -o -name '*.cu' -o -name '*.h')

.PHONY: build run package release test test-open-mpi-5 test-arm sanitize sanitize-build tsan fuzz lint format \
        bench bench-peers bench-pacing \
        bench-adapters bench-speculation bench-drafted-ranks bench-ranks bench-grammar bench-avx2 bench-scaling \
        bench-models bench-stored bench-prefix-folder bench-step-errors bench-regression check-clients check-models \
        check-tool-calls gpu-kit gpu-check gpu-bench check-training check-verify goldens \
        bench-families bench-tensor-parallel bench-embeddings check-encoders encoder-goldens \
        bench-int8-cache check-arm-server clean
.NOTPARALLEL:

build:
	@tools/setup.sh build cluster
	cmake -S . -B build $(CMAKE_FLAGS)
	cmake --build build -j $(JOBS) --target tandem

run: build
	@tools/serve_first.sh $(or $(MODEL),$(DEFAULT_MODELS)) -- $(ARGS)

package: build
	@tools/setup.sh package
	cd build && cpack

release: build
	@tools/setup.sh package
	python3 -m venv build/release-tools
	build/release-tools/bin/pip install --quiet --requirement tools/requirements-release.txt
	rm -rf build/release
	build/release-tools/bin/python packaging/release.py build build/release

test: dev-setup
	@tools/setup.sh hosts
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -j $(JOBS)
	.venv/bin/pytest

# The same build serves, since libmpi has one ABI.
test-open-mpi-5: export PATH := $(CACHE)/openmpi5/path:$(PATH)
test-open-mpi-5: dev-setup
	@tools/setup.sh hosts
	mpirun --version | grep 'Open MPI) 5'
	cmake --build build -j $(JOBS) --target tandem layouts_test
	ctest --test-dir build --output-on-failure -R layout
	.venv/bin/pytest tests/e2e/test_ranks.py tests/e2e/test_hosts.py tests/e2e/test_ssh.py \
	  tests/e2e/test_layouts.py

test-arm:
	@tools/setup.sh arm
	cmake -S tests/arm -B build/arm $(CMAKE_FLAGS) $(UNITY) --toolchain $(CURDIR)/tests/arm/aarch64.cmake
	cmake --build build/arm -j $(JOBS)
	ctest --test-dir build/arm --output-on-failure --no-tests=error -j $(JOBS)

# The whole server under QEMU, against this machine's build. Not in CI, for the time that it takes.
check-arm-server: build
	@tools/setup.sh arm
	tools/arm_sysroot.sh "$(CACHE)/arm64"
	cmake -S . -B build/arm-server $(CMAKE_FLAGS) --toolchain $(CURDIR)/tests/arm/server.cmake \
	  -DCMAKE_SYSROOT="$(CACHE)/arm64/sysroot" -DTANDEM_XGRAMMAR="$(CACHE)/arm64/xgrammar" \
	  -DTANDEM_CUDA=OFF -DTANDEM_CLUSTER=OFF
	cmake --build build/arm-server -j $(JOBS) --target tandem
	python3 tools/check_arm_server.py build/arm-server/tandem "$(CACHE)/arm64/sysroot"

# Which share of their cases the slowest tests take. `TURN=all` takes all.
TURN ?= $(or $(shell git rev-parse HEAD 2>/dev/null | cut -c1-6),0)
sanitize: sanitize-build
	TANDEM_TURN=$(filter-out all,$(TURN)) ctest --test-dir build/sanitize --output-on-failure -j $(JOBS)

sanitize-build:
	@tools/setup.sh build cluster test
	cmake -S . -B build/sanitize $(CMAKE_FLAGS) $(UNITY) -DTANDEM_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
	  -DTANDEM_SANITIZE=address,undefined -DTANDEM_TURN=$(filter-out all,$(TURN))
	cmake --build build/sanitize -j $(JOBS) --target unit_tests

tsan: dev-setup
	cmake -S . -B build/tsan $(CMAKE_FLAGS) -DTANDEM_TESTS=ON -DTANDEM_SANITIZE=thread
	cmake --build build/tsan -j $(JOBS) --target tandem base_test kernels_test engine_test http_test \
	  service_test api_test
	ctest --test-dir build/tsan --output-on-failure -R 'base|kernels|engine|http|service|api'
	TANDEM_BUILD=build/tsan .venv/bin/pytest tests/e2e/test_load.py

fuzz:
	@tools/setup.sh build cluster test fuzz
	cmake -S . -B build/fuzz $(CMAKE_FLAGS) -DTANDEM_TESTS=ON -DCMAKE_CXX_COMPILER=clang++-19 \
	  -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_CXX_FLAGS=-O1 -DTANDEM_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build build/fuzz -j $(JOBS) --target $(if $(TARGETS),$(addprefix fuzz_,$(TARGETS)),fuzzers)
	tests/fuzz/run.sh build/fuzz $(or $(SECONDS),60) $(TARGETS)

lint: dev-setup
	@tools/setup.sh lint
	@clang-format-19 --dry-run --Werror $(SOURCES)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	tsc --project tools
	cmake -S . -B build/lint $(CMAKE_FLAGS) $(UNITY) -DTANDEM_TESTS=ON
	cmake --build build/lint --target tandem_generated
	run-clang-tidy-22 -p build/lint -config-file .clang-tidy -quiet -j $(JOBS) '^(?!.*(/generated/|_rpc.dir/))'

format: dev-setup
	@tools/setup.sh lint
	@clang-format-19 -i $(SOURCES)
	.venv/bin/ruff format .

bench: dev-setup
	cmake --build build -j $(JOBS) --target tandem dump_logits
	bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	bench/install_openvino.sh "$(CACHE)/openvino"
	.venv/bin/python bench/compare.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" \
	  --openvino "$(CACHE)/openvino" $(ARGS)
	.venv/bin/python bench/chart.py "$(CACHE)/bench/results.json"

bench-models: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	PROGRAMS="llama-bench llama-quantize" bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	.venv/bin/python bench/compare.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" \
	  --models SmolLM3 Granite --rows prefill decode $(ARGS)

# IK names the folder with ik_llama.cpp's llama-bench.
bench-stored: dev-setup
	cmake --build build -j $(JOBS) --target tandem dump_logits
	PROGRAMS="llama-bench llama-quantize llama-perplexity" bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	.venv/bin/python bench/stored.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" \
	  $(if $(IK),--ik "$(IK)") $(ARGS)

# IK names the folder with ik_llama.cpp's llama-bench and llama-server.
bench-peers: dev-setup
	cmake --build build -j $(JOBS) --target tandem exact_peak
	PROGRAMS="llama-bench llama-quantize llama-server" bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	.venv/bin/python bench/fastest_peer.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" \
	  $(if $(IK),--ik "$(IK)") $(ARGS)

# Writes 20 GB of random weights.
bench-families: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	PROGRAMS=llama-bench bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	.venv/bin/python bench/families.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" $(ARGS)

bench-avx2: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)-avx2 avx2
	.venv/bin/python bench/compare.py --peer "$(CACHE)/peer/$(PROCESSOR)-avx2/bin" --work "$(CACHE)/bench" \
	  --isa avx2 --models 135M 1B --rows prefill decode $(ARGS)

bench-scaling: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/scaling.py $(ARGS)

bench-pacing: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/pacing.py --work "$(CACHE)/bench" $(ARGS)

bench-step-errors: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/step_errors.py $(ARGS)

bench-regression: dev-setup
	$(if $(BASELINE),,$(error BASELINE must name the tandem program to compare with))
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/regression.py "$(BASELINE)" --work "$(CACHE)/bench" $(ARGS)

bench-adapters: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/adapters.py --work "$(CACHE)/bench" $(ARGS)

bench-speculation: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/pip install --quiet --requirement tools/requirements-goldens.txt
	bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	.venv/bin/python bench/speculation.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" $(ARGS)

bench-drafted-ranks: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/drafted_ranks.py --work "$(CACHE)/bench" $(ARGS)

bench-ranks: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/ranks.py --work "$(CACHE)/bench" $(ARGS)

# Its rows over TCP take root.
bench-tensor-parallel: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	RPC=ON PROGRAMS="llama-bench llama-quantize ggml-rpc-server" \
	  bench/build_peer.sh .venv/bin/python "$(CACHE)/peer" $(PROCESSOR)
	.venv/bin/python bench/tensor_parallel.py --peer "$(CACHE)/peer/$(PROCESSOR)/bin" --work "$(CACHE)/bench" $(ARGS)

bench-prefix-folder: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/prefix_folder.py $(ARGS)

bench-int8-cache: dev-setup
	cmake --build build -j $(JOBS) --target tandem dump_logits
	.venv/bin/python bench/int8_cache.py $(ARGS)

bench-embeddings: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/pip install --quiet --requirement tools/requirements-encoders.txt
	.venv/bin/python bench/embeddings.py --work "$(CACHE)/bench" $(ARGS)

bench-grammar: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python bench/grammar.py $(ARGS)

# build/gpu-kit.tar.gz lets the next two run on a machine where nothing can be built.
gpu-kit: dev-setup
	cmake --build build -j $(JOBS) --target tandem cuda_test exactness_test layouts_test gpu_kernels
	@tools/gpu.sh pack

CARRIED_KIT := $(if $(wildcard build/CMakeCache.txt),,$(wildcard build/gpu-kit.tar.gz))
gpu-check gpu-bench: $(if $(CARRIED_KIT),,gpu-kit)
	@tools/gpu.sh $(@:gpu-%=%) $(ARGS)

# In an environment of its own, since the clients bring many packages.
check-clients: build
	python3 -m venv build/clients
	build/clients/bin/pip install --quiet --requirement tools/requirements-clients.txt
	build/clients/bin/python tools/check_clients.py
	build/clients/bin/python tools/check_agents.py $(ARGS)
	build/clients/bin/python tools/check_open_webui.py

# Downloads 9 GB.
check-tool-calls: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/python tools/check_tool_calls.py $(ARGS)

# Downloads 9 GB, and needs 14 GiB of memory.
check-models: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/pip install --quiet --requirement tools/requirements-goldens.txt
	.venv/bin/python tools/check_models.py --work "$(CACHE)/references" $(ARGS)

# Downloads 800 MB, and installs PyTorch.
check-encoders: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/pip install --quiet --requirement tools/requirements-encoders.txt
	.venv/bin/python tools/check_encoders.py $(ARGS)

# Trains each kind of drafter for a tiny model. It installs PyTorch.
check-training: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/pip install --quiet --requirement tools/requirements-goldens.txt
	.venv/bin/pytest tests/e2e/test_training.py

# `tandem verify` on every tiny family, and on seeded faults. It installs PyTorch.
check-verify: dev-setup
	cmake --build build -j $(JOBS) --target tandem
	.venv/bin/pip install --quiet --requirement tools/requirements-goldens.txt
	.venv/bin/pytest tests/e2e/test_verify.py

goldens: dev-setup
	.venv/bin/pip install --quiet --requirement tools/requirements-goldens.txt
	.venv/bin/python tools/make_goldens.py $(ARGS)

encoder-goldens: dev-setup
	.venv/bin/pip install --quiet --requirement tools/requirements-encoders.txt
	.venv/bin/python tools/make_encoders.py

clean:
	rm -rf build .venv

.PHONY: dev-setup
dev-setup:
	@tools/setup.sh build cluster test python
	cmake -S . -B build $(CMAKE_FLAGS) -DTANDEM_TESTS=ON
