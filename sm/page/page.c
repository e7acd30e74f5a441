#include "sm/page/page.h"

#include <glib.h>
#include <stdbool.h>

#define PART(name) ".incbin \"sm/page/" name "\"\n"
#define EMBED(name, parts)                                                                         \
	__asm__(".pushsection .rodata\n" #name ":\n" parts ".byte 0\n.popsection");                \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_markup, PART("page.html"));
EMBED(page_style, PART("page.css"));
/* clang-format off */
EMBED(page_modules,
	PART("dom.js") PART("words.js") PART("place.js") PART("daemon.js") PART("fabric.js")
	PART("search.js") PART("notices.js")
	PART("layout/graph.js") PART("layout/tiers.js") PART("layout/lattice.js")
	PART("layout/groups.js") PART("layout/layout.js")
	PART("map/colours.js") PART("map/camera.js") PART("map/boxes.js") PART("map/paint.js")
	PART("map/gestures.js") PART("map/map.js")
	PART("panels/parts.js") PART("panels/plot.js") PART("panels/history.js") PART("panels/modules.js")
	PART("panels/overview.js") PART("panels/events.js") PART("panels/details.js")
	PART("panels/job.js") PART("panels/tenants.js")
	PART("main.js"));
/* clang-format on */

/* A file that is opened from a disk can import nothing, so the modules become one. */
static char *join_modules(void)
{
	g_autoptr(GRegex) links =
		g_regex_new("^import [^;]*;\n|^export ", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);

	return g_regex_replace_literal(links, page_modules, -1, 0, "", 0, NULL);
}

static char *digest_of(const char *text)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	guint8 digest[32];
	gsize size = sizeof(digest);

	g_checksum_update(sum, (const guchar *)text, -1);
	g_checksum_get_digest(sum, digest, &size);
	return g_base64_encode(digest, size);
}

/* Only this very script runs, and even it cannot turn text into markup. */
static char *policy_for(const char *script, bool is_live)
{
	g_autofree char *script_digest = digest_of(script), *style_digest = digest_of(page_style);

	return g_strdup_printf("default-src 'none'; script-src 'sha256-%s'; style-src 'sha256-%s'; "
			       "img-src data:; base-uri 'none'; form-action 'none'; "
			       "require-trusted-types-for 'script'%s",
			       script_digest, style_digest, is_live ? "; connect-src 'self'" : "");
}

char *page_text(const char *saved)
{
	g_autofree char *script = join_modules(), *policy = policy_for(script, !saved);
	/* Inside a script element, only "<" can end the data or start anything else. */
	g_auto(GStrv) pieces = g_strsplit(saved ?: "null", "<", 0);
	g_autofree char *data = g_strjoinv("\\u003c", pieces);
	GString *page = g_string_new(page_markup);

	g_string_replace(page, "@POLICY@", policy, 1);
	g_string_replace(page, "@STYLE@", page_style, 1);
	g_string_replace(page, "@SCRIPT@", script, 1);
	/* Last, since a node may be called anything. */
	g_string_replace(page, "@SAVED@", data, 1);
	return g_string_free(page, false);
}

char *page_policy_header(void)
{
	g_autofree char *script = join_modules(), *policy = policy_for(script, true);

	return g_strconcat("Content-Security-Policy: ", policy, "; frame-ancestors 'none'", NULL);
}
