# Each target does its own set-up. `make run MODEL=... ARGS="--port 9000"` serves another model.

# `make run` serves the first of these that downloads.
DEFAULT_MODELS := Qwen/Qwen3-0.6B Qwen/Qwen2.5-0.5B-Instruct \
                  HuggingFaceTB/SmolLM2-360M-Instruct HuggingFaceTB/SmolLM2-135M-Instruct
JOBS ?= $(shell nproc)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tandem
CMAKE_FLAGS := -G Ninja --log-level=WARNING -DTANDEM_WERROR=$(if $(CI),ON,OFF)
SOURCES = $(shell find src tests bench -name '*.cc' -o -name '*.h')

.PHONY: build run test sanitize lint format bench goldens clean
.NOTPARALLEL:

build:
	@tools/setup.sh build
	cmake -S . -B build $(CMAKE_FLAGS)
	cmake --build build -j $(JOBS) --target tandem

run: build
	@tools/serve_first.sh $(or $(MODEL),$(DEFAULT_MODELS)) -- $(ARGS)

test: dev-setup
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -j $(JOBS)
	.venv/bin/pytest

sanitize:
	@tools/setup.sh build test
	cmake -S . -B build/sanitize $(CMAKE_FLAGS) -DTANDEM_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
	  -DTANDEM_SANITIZE=address,undefined
	cmake --build build/sanitize -j $(JOBS) --target unit_tests
	ctest --test-dir build/sanitize --output-on-failure -j $(JOBS)

lint: dev-setup
	@tools/setup.sh lint
	@clang-format-19 --dry-run --Werror $(SOURCES)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	run-clang-tidy-19 -p build -quiet -j $(JOBS)

format: dev-setup
	@tools/setup.sh lint
	@clang-format-19 -i $(SOURCES)
	.venv/bin/ruff format .

bench: dev-setup
	cmake --build build -j $(JOBS) --target tandem dump_logits
	bench/build_peer.sh .venv/bin/python "$(CACHE)/peer"
	.venv/bin/python bench/compare.py --peer "$(CACHE)/peer/build/bin" --work "$(CACHE)/bench" $(ARGS)

goldens: dev-setup
	.venv/bin/pip install --quiet --requirement tools/requirements-goldens.txt
	.venv/bin/python tools/make_goldens.py

clean:
	rm -rf build .venv

.PHONY: dev-setup
dev-setup:
	@tools/setup.sh build test python
	cmake -S . -B build $(CMAKE_FLAGS) -DTANDEM_TESTS=ON
