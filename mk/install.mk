# `make install` and `make uninstall`, each also with -server or -client, and `make deb`. The client
# is the command and the library, and the latter has targets of its own.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),/etc,$(PREFIX)/etc)
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
LDCONFIG ?= ldconfig

RELEASE := $(shell sed -n 's/.*TENSORPOST_VERSION "\(.*\)"/\1/p' kernels/core/version.h)
CLIENT_FILE := libtensorpost.so.$(RELEASE)
CONFIGURATION = $(SYSCONFDIR)/tensorpost/tensorpostd.conf

# What goes where, as $(call ACTION,mode,source,destination). One list serves to install and to
# remove. Each is expanded within a recipe, where a line is a command.
define library_files
$(call $(1),644,$(BUILD)/lib/$(CLIENT_SONAME),$(LIBDIR)/$(CLIENT_FILE))
$(call $(1),644,$(BUILD)/lib/libtensorpost.a,$(LIBDIR)/libtensorpost.a)
$(call $(1),644,client/include/tensorpost.h,$(INCLUDEDIR)/tensorpost.h)
$(call $(1),644,packaging/library/tensorpost.pc.in,$(LIBDIR)/pkgconfig/tensorpost.pc)
$(call $(1),644,packaging/library/config.cmake.in,$(LIBDIR)/cmake/tensorpost/tensorpost-config.cmake)
$(call $(1),644,packaging/library/version.cmake.in,$(LIBDIR)/cmake/tensorpost/tensorpost-config-version.cmake)
endef

define command_files
$(call $(1),755,$(BUILD)/bin/tensorpost,$(BINDIR)/tensorpost)
$(call $(1),644,client/cli/tensorpost.1,$(DATADIR)/man/man1/tensorpost.1)
$(call $(1),644,client/cli/completion/tensorpost.bash,$(DATADIR)/bash-completion/completions/tensorpost)
$(call $(1),644,client/cli/completion/_tensorpost,$(DATADIR)/zsh/site-functions/_tensorpost)
$(call $(1),644,client/cli/completion/tensorpost.fish,$(DATADIR)/fish/vendor_completions.d/tensorpost.fish)
endef

define server_files
$(call $(1),755,$(BUILD)/bin/tensorpostd,$(BINDIR)/tensorpostd)
$(call $(1),644,packaging/systemd/tensorpostd.8.in,$(DATADIR)/man/man8/tensorpostd.8)
$(call $(1),644,packaging/systemd/tensorpostd.service.in,$(UNITDIR)/tensorpostd.service)
$(call $(1),644,packaging/systemd/sysusers.conf,$(SYSUSERSDIR)/tensorpost.conf)
endef

FILL_IN = sed -e 's|@VERSION@|$(RELEASE)|g' -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@BINDIR@|$(BINDIR)|g' \
    -e 's|@LIBDIR@|$(LIBDIR)|g' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|g' -e 's|@SYSCONFDIR@|$(SYSCONFDIR)|g' \
    -e 's|@SONAME@|$(CLIENT_SONAME)|g' -e 's|@LIBS@|$(CLIENT_LIBS)|g' \
    -e "s|@LIBDIR_TO_INCLUDEDIR@|$$(realpath -sm --relative-to='$(LIBDIR)' '$(INCLUDEDIR)')|g"
place_file = @echo 'Installing $(DESTDIR)$(3)' && $(if $(filter %.in,$(2)),$(FILL_IN),cat) $(2) | \
    install -D -m $(1) /dev/stdin '$(DESTDIR)$(3)'
remove_file = rm -f '$(DESTDIR)$(3)'
source_file = $(2)
# Only root can refresh the loader's cache, and a staged tree has no need to.
REFRESH_LOADER = @[ -n '$(DESTDIR)' ] || [ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" $(LDCONFIG)

.PHONY: deb $(foreach verb,install uninstall,$(verb) $(addprefix $(verb)-,library client server))
install: install-client install-server
uninstall: uninstall-client uninstall-server

install-client: install-library $(strip $(call command_files,source_file))
	$(call command_files,place_file)

uninstall-client: uninstall-library
	$(call command_files,remove_file)

install-library: $(strip $(call library_files,source_file))
	$(call library_files,place_file)
	@ln -sf $(CLIENT_FILE) '$(DESTDIR)$(LIBDIR)/$(CLIENT_SONAME)'
	@ln -sf $(CLIENT_SONAME) '$(DESTDIR)$(LIBDIR)/libtensorpost.so'
	$(REFRESH_LOADER)

uninstall-library:
	$(call library_files,remove_file)
	rm -f '$(DESTDIR)$(LIBDIR)/$(CLIENT_SONAME)' '$(DESTDIR)$(LIBDIR)/libtensorpost.so'
	rm -df '$(DESTDIR)$(LIBDIR)/cmake/tensorpost'
	$(REFRESH_LOADER)

# The configuration is the operator's: it is neither replaced nor removed.
install-server: $(strip $(call server_files,source_file))
	$(call server_files,place_file)
	@[ -e '$(DESTDIR)$(CONFIGURATION)' ] || $(FILL_IN) packaging/systemd/tensorpostd.conf.in | \
	    install -D -m 644 /dev/stdin '$(DESTDIR)$(CONFIGURATION)'

uninstall-server:
	$(call server_files,remove_file)

# DEB_BUILD_PROFILES=pkg.tensorpost.noserver makes the client's packages alone.
deb:
	@scripts/install-packages deb $(if $(filter pkg.tensorpost.noserver,$(DEB_BUILD_PROFILES)),client,build)
	@CUDA=$(CUDA) CUDA_HOME='$(CUDA_HOME)' CUDA_ARCHS='$(CUDA_ARCHS)' \
	    packaging/build-debs $(RELEASE) $(BUILD)/deb
