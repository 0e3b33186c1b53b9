# ---- The web page. Included by the Makefile.

CHART_JS ?= /usr/share/javascript/chart.js/chart.min.js
WEB_TOOLS := client/web/node_modules/.package-lock.json
WEB_TOOL := cd client/web && node_modules/.bin

.PHONY: lint-web format-web

# The folder is a prerequisite so that a file which was removed leaves the daemon too.
$(BUILD)/web-files: client/web/src $(sort $(wildcard client/web/src/*.*)) $(CHART_JS)
	@mkdir -p $(@D)
	@for file in $(filter-out $<,$^); do \
		printf '%s\0' "$${file##*/}" && cat "$$file" && printf '\0' || exit; done >$@

$(call objects,daemon/http/web.c): $(BUILD)/web-files

INSTALL_WEB_TOOLS := npm --prefix client/web ci --ignore-scripts --no-audit --no-fund

$(WEB_TOOLS): client/web/package-lock.json
	$(INSTALL_WEB_TOOLS)

lint: lint-web
lint-web: $(WEB_TOOLS)
	$(WEB_TOOL)/tsc
	$(WEB_TOOL)/eslint --max-warnings 0
	$(WEB_TOOL)/prettier --check .

format: format-web
format-web: $(WEB_TOOLS)
	$(WEB_TOOL)/prettier --write --log-level warn .
