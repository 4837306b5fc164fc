PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint protos bench faults

demo: .venv/test.ok
	$(BIN)/sayso demo

test: .venv/test.ok
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not external"

bench: .venv/test.ok .venv/bench.ok .tools/cerbos.ok
	$(BIN)/python -m tests.benchmarks $(ARGS)

faults: .venv/test.ok
	$(BIN)/python -m tests.faults $(ARGS)

lint: .venv/lint.ok .venv/frameworks.ok
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint

protos: .venv-protos/ok
	PATH="$(CURDIR)/.venv-protos/bin:$$PATH" python -m grpc_tools.protoc -I protos \
		$(foreach kind,python grpc_python mypy mypy_grpc,--$(kind)_out=clients/python) \
		protos/sayso/v1/*.proto
	rm clients/python/sayso/v1/types_pb2_grpc.py* clients/python/sayso/v1/errors_pb2_grpc.py*

.venv/base.ok: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/pip install -q -e .
	touch $@

.venv/%.ok: .venv/base.ok
	$(BIN)/pip install -q --group $*
	touch $@

.venv-protos/ok: .venv/base.ok
	$(PYTHON) -m venv --without-pip .venv-protos
	$(BIN)/pip --python .venv-protos/bin/python install -q --group protos
	touch $@

.tools/cerbos.ok:
	npm install --silent --prefix .tools/cerbos --no-save \
		@cerbos/cerbos-$$(node -p 'process.platform + "-" + process.arch')@0.55.0
	touch $@
