# `make bundle`: build/tensorpost-bundle.tar.zst, for a GPU host with no network.
# BUNDLE_SKIP="libcurl libopenblas" leaves out libraries that the host has, and what they need.

.PHONY: bundle
bundle:
	@scripts/install-packages build bundle
	@$(MAKE) $(PARALLEL) -s all $(TEST_PROGRAMS:%=$(BUILD)/bin/%)
	@scripts/bundle $(BUILD) $(BUNDLE_SKIP)
