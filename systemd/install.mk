# ---- Installing and packaging. Included by the Makefile.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
CONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc/snipbench
UNITDIR ?= $(PREFIX)/lib/systemd/system
DOCDIR ?= $(PREFIX)/share/doc/snipbench
DEBDIR ?= $(BUILD)
MANDIR := $(PREFIX)/share/man
COMPLETIONDIR := $(PREFIX)/share/bash-completion/completions
SYSUSERS := $(PREFIX)/lib/sysusers.d/snipbench.conf

.PHONY: install uninstall deb test-installed

fill_in = sed -e 's|@BINDIR@|$(BINDIR)|g; s|@CONFDIR@|$(CONFDIR)|g; s|@DOCDIR@|$(DOCDIR)|g' \
	systemd/$(1).in
install_filled = $(call fill_in,$(1)) | install -D -m 644 /dev/stdin '$(DESTDIR)$(2)/$(1)'

# It writes nothing into $(BUILD) once `make` has run, so `sudo make install` leaves that the user's.
install: all
	install -D -t '$(DESTDIR)$(BINDIR)' $(BUILD)/snipbench $(BUILD)/snipbenchd
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)' $(wildcard docs/*.md) proto/openapi.json
	umask 022 && systemd/manuals.sh $(BUILD) '$(DESTDIR)$(MANDIR)' $(VERSION) '$(DOCDIR)'
	install -D -m 644 systemd/completion.bash '$(DESTDIR)$(COMPLETIONDIR)/snipbench'
	ln -sf snipbench '$(DESTDIR)$(COMPLETIONDIR)/snipbenchd'
	install -D -m 644 systemd/snipbench.sysusers '$(DESTDIR)$(SYSUSERS)'
	install -D -m 644 -t '$(DESTDIR)$(UNITDIR)' systemd/snipbench.socket
	$(call install_filled,snipbench.service,$(UNITDIR))
	test -e '$(DESTDIR)$(CONFDIR)/snipbenchd.conf' || \
		$(call install_filled,snipbenchd.conf,$(CONFDIR))
ifeq ($(DESTDIR),)
	@echo 'To start the service, as root:'
	@echo '    systemd-sysusers && systemctl daemon-reload && systemctl enable --now snipbench'
endif

# The database, the user, tokens and an edited config file stay.
uninstall:
	$(RM) $(foreach name,snipbench snipbenchd,'$(DESTDIR)$(BINDIR)/$(name)' \
		'$(DESTDIR)$(COMPLETIONDIR)/$(name)')
	$(RM) '$(DESTDIR)$(MANDIR)'/man1/snipbench*.1 '$(DESTDIR)$(MANDIR)/man8/snipbenchd.8'
	$(RM) '$(DESTDIR)$(SYSUSERS)' '$(DESTDIR)$(UNITDIR)/snipbench.service' \
		'$(DESTDIR)$(UNITDIR)/snipbench.socket'
	$(RM) '$(DESTDIR)$(DOCDIR)'/*.md '$(DESTDIR)$(DOCDIR)/openapi.json'
	if $(call fill_in,snipbenchd.conf) | cmp -s - '$(DESTDIR)$(CONFDIR)/snipbenchd.conf'; then \
		$(RM) '$(DESTDIR)$(CONFDIR)/snipbenchd.conf'; fi
	for directory in '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(CONFDIR)'; do \
		test ! -d "$$directory" || rmdir --ignore-fail-on-non-empty "$$directory"; done

# debhelper wants debian/ at the top of a tree, so it gets one that holds only what is installed.
deb: all
	$(RM) -r $(DEBDIR)/deb
	$(MAKE) install DESTDIR=$(abspath $(DEBDIR))/deb/stage PREFIX=/usr UNITDIR=/lib/systemd/system
	cp -r systemd/debian $(DEBDIR)/deb/
	printf 'snipbench ($(VERSION)) stable; urgency=medium\n\n  * Version $(VERSION).\n\n -- %s  %s\n' \
		"$$(sed -n 's/^Maintainer: //p' systemd/debian/control)" "$$(date -R)" \
		>$(DEBDIR)/deb/debian/changelog
	cd $(DEBDIR)/deb && env -u MAKEFLAGS DEB_BUILD_OPTIONS=noautodbgsym DEB_RULES_REQUIRES_ROOT=no \
		debian/rules binary

# Needs root, debootstrap and qemu-system-x86, and installs nothing on this machine.
test-installed:
	tests/installed/guest.sh $(BUILD)/guest
