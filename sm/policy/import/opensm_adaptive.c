/* opensm.conf: the ways in which NVIDIA's manager is told to route adaptively. */
#include "sm/policy/import/opensm.h"

enum { AR_MODE_OFF, AR_MODE_AUTO = 3 };

static uint64_t number_of(GHashTable *options, const char *name, uint64_t otherwise)
{
	const struct opensm_option *option = g_hash_table_lookup(options, name);
	uint64_t number;

	return option && opensm_number(option->value, &number) ? number : otherwise;
}

/* NULL unless one of the words in its value matches. */
static const struct opensm_option *naming(GHashTable *options, const char *name,
					  const char *patterns)
{
	const struct opensm_option *option = g_hash_table_lookup(options, name);
	g_auto(GStrv) words = g_strsplit_set(option ? option->value : "", ", ", 0);

	for (char **word = words; *word; word++)
		if (**word && matches_any(patterns, *word))
			return option;
	return NULL;
}

void opensm_adaptive(struct draft *draft, GHashTable *options)
{
	uint64_t mode = number_of(options, "ar_mode", AR_MODE_AUTO);
	const struct opensm_option *cause =
		naming(options, "routing_engine", OPENSM_ADAPTIVE_ENGINES)		?:
			naming(options, "adv_routing_engine", "ar_* dfp* tree kdor-hc") ?:
			naming(options, "event_plugin_name", "armgr")			?:
			naming(options, "plugin_name", "armgr");

	if (!cause && mode != AR_MODE_AUTO)
		cause = g_hash_table_lookup(options, "ar_mode");
	if (!cause || mode == AR_MODE_OFF || !number_of(options, "ar_sl_mask", 1))
		return;
	draft_number(draft->policy, &policy_section, "routing.adaptive", true);
	draft_lose(draft, cause->place, false,
		   "%s becomes routing.adaptive, with maism's own port groups. No hardware has "
		   "confirmed its adaptive routing: run `maism doctor` beside the present manager "
		   "first",
		   cause->name);
}
