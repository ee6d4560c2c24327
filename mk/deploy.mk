# `make test-deploy` runs the slow checks of installing and deploying, and `make test-deploy-NAME`
# the one in tests/deploy/NAME. They need root. The quick ones are in tests/http/operations.

DEPLOY_CHECKS := $(addprefix test-deploy-,install debian image compose kubernetes)

.PHONY: test-deploy test-deploy-python $(DEPLOY_CHECKS)
test-deploy: $(DEPLOY_CHECKS) test-deploy-python
$(DEPLOY_CHECKS): test-deploy-%:
	@scripts/install-packages build run deb deploy
	@CUDA=$(CUDA) CUDA_HOME='$(CUDA_HOME)' CUDA_ARCHS='$(CUDA_ARCHS)' MAKEFLAGS='' tests/deploy/$*

test-deploy-python: $(BUILD)/bin/tensorpostd
	@scripts/install-packages venv deploy
	@TEST_INSTALL=1 TENSORPOSTD=$< $$(scripts/python-with pytest numpy) -m pytest -q \
	    tests/http/users/test_python_install.py

programs: $(BUILD)/bin/deploy_traffic

$(BUILD)/bin/deploy_traffic: $(BUILD)/obj/tests/deploy/traffic.c.o $(BUILD)/lib/libtensorpost.so
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $< -L$(BUILD)/lib -ltensorpost
