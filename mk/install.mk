# Installing, the Debian package, and the parts of the manual that the program writes.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
LIBDIR ?= $(PREFIX)/lib
UNITDIR ?= $(PREFIX)/lib/systemd/system
UDEVDIR ?= $(PREFIX)/lib/udev/rules.d
DATADIR := $(PREFIX)/share
DOCDIR := $(DATADIR)/doc/maism
SITE_POLICY = $(DESTDIR)$(SYSCONFDIR)/maism/policy.yaml

# Each of these is SOURCE:DESTINATION. The program finds the preload library from its own place.
into = $(foreach file,$(2),$(file):$(1)/$(notdir $(file)))
INSTALLED_PROGRAM := build/bin/maism:$(PREFIX)/bin/maism
INSTALLED_TEMPLATES := $(call into,$(UNITDIR),$(wildcard systemd/*.service)) \
	mai/libmai.pc.in:$(LIBDIR)/pkgconfig/libmai.pc
INSTALLED_DATA := \
	$(call into,$(PREFIX)/lib/maism,build/lib/libmaism-sim.so) \
	$(call into,$(LIBDIR),build/lib/libmai.so.1 build/lib/libmai.a) \
	$(call into,$(PREFIX)/include,$(wildcard include/*.h)) \
	$(call into,$(UDEVDIR),systemd/91-maism.rules) \
	systemd/sysusers.conf:$(PREFIX)/lib/sysusers.d/maism.conf \
	systemd/modules-load.conf:$(PREFIX)/lib/modules-load.d/maism.conf \
	config/completion.bash:$(DATADIR)/bash-completion/completions/maism \
	$(call into,$(DATADIR)/maism,$(wildcard config/*.json config/*.yaml config/*.yml)) \
	$(foreach page,$(wildcard *.md docs/*.* docs/*/*.md),$(page):$(DOCDIR)/$(page)) \
	$(call into,$(DOCDIR)/examples,$(wildcard config/examples/* docs/examples/*))

# Runs $(2) for each of $(1), with $from and $to set.
each_installed = for pair in $(1); do from=$${pair%%:*} to="$(DESTDIR)$${pair\#*:}"; $(2) || exit; done

.PHONY: docs install uninstall deb

docs: build/bin/maism ## Rewrite the reference pages, default policy and JSON Schema from the program
	$(PYTHON) -B mk/manual.py $< docs .

build/man/maism.8: build/bin/maism mk/manual.py docs/reference/policy.md
	@rm -rf $(@D) && $(PYTHON) -B mk/manual.py $< man $(@D)

install: all build/man/maism.8 ## Install under PREFIX, and below DESTDIR if that is set
	@$(call each_installed,$(INSTALLED_PROGRAM),install -D $$from "$$to")
	@$(call each_installed,$(INSTALLED_DATA) $(INSTALLED_TEMPLATES),install -Dm 644 $$from "$$to")
	@$(call each_installed,$(INSTALLED_TEMPLATES),sed -i -e 's|/usr/bin/|$(PREFIX)/bin/|' \
		-e 's|/etc/maism|$(SYSCONFDIR)/maism|' -e 's|@PREFIX@|$(PREFIX)|' \
		-e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' "$$to")
	@ln -sf libmai.so.1 "$(DESTDIR)$(LIBDIR)/libmai.so"
	@for section in 5 8; do \
		install -Dm 644 -t "$(DESTDIR)$(DATADIR)/man/man$$section" build/man/*.$$section || exit; done
	@test -e "$(SITE_POLICY)" -o -L "$(SITE_POLICY)" || install -Dm 644 config/policy.yaml "$(SITE_POLICY)"
	@echo "Installed under $(DESTDIR)$(PREFIX). To run it as a service, as root:"
	@echo "  systemd-sysusers && udevadm control --reload && udevadm trigger -s infiniband_mad"
	@echo "  ldconfig && systemctl daemon-reload && systemctl enable --now maism"

uninstall: ## Remove what was installed, but for state and a policy that has been changed
	@if cmp -s "$(DESTDIR)$(DATADIR)/maism/policy.yaml" "$(SITE_POLICY)"; then rm "$(SITE_POLICY)"; fi
	@$(call each_installed,$(INSTALLED_PROGRAM) $(INSTALLED_DATA) $(INSTALLED_TEMPLATES),rm -f "$$to")
	@rm -f "$(DESTDIR)$(LIBDIR)/libmai.so" "$(DESTDIR)$(DATADIR)"/man/man[58]/maism[.-]*
	@for folder in $(addprefix $(DOCDIR)/,docs/internals docs/recipes docs/reference docs examples) \
		$(DOCDIR) $(DATADIR)/maism $(PREFIX)/lib/maism $(SYSCONFDIR)/maism; do \
		! test -d "$(DESTDIR)$$folder" || rmdir --ignore-fail-on-non-empty "$(DESTDIR)$$folder"; done

# The project has no mail address, so the maintainer is the builder, if DEBEMAIL names one.
name_the_builder = perl -pi -e 'my ($$name, $$mail) = $$ENV{DEBEMAIL} =~ /^(?:(.*?) *<)?([^<>]+)>?$$/ or next; \
	$$name = $$ENV{DEBFULLNAME} || $$name || "Local build"; s/Local build <.*>/$$name <$$mail>/'

# debhelper works in a copy of debian/, and installs what has been built here.
deb: all build/man/maism.8 ## Build the Debian package, as build/maism_VERSION_ARCH.deb
	@rm -rf build/deb build/maism_*.deb && mkdir -p build/deb/maism && cp -r debian build/deb/maism
	@$(name_the_builder) build/deb/maism/debian/control build/deb/maism/debian/changelog
	@cd build/deb/maism && env -u MAKEFLAGS SOURCE="$(CURDIR)" dpkg-buildpackage -b -uc -nc \
		>../log 2>&1 || { cat ../log; exit 1; }
	@cp build/deb/maism_*.deb build/ && ls build/maism_*.deb
