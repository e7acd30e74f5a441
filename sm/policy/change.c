#include <errno.h>

#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/policy/arena.h"
#include "sm/policy/change.h"
#include "sm/policy/file/dump.h"
#include "sm/policy/file/values.h"
#include "sm/policy/review.h"

enum { PORTS_LISTED_MAX = 50000, VALUE_SHOWN_MAX = 60 };

static const char *const effect_names[] = {
	[EFFECT_RELOAD] = "reload",
	[EFFECT_BOUNCE] = "bounce",
	[EFFECT_RESTART] = "restart",
};

static void add_change(json_t *changes, const char *path, enum effect effect, json_t *from,
		       json_t *to)
{
	json_array_append_new(changes, json_pack("{ss sO? sO? ss}", "setting", path, "from", from,
						 "to", to, "needs", effect_names[effect]));
}

static json_t *names_also_in(json_t *map, json_t *other)
{
	json_t *names = json_array(), *value;
	const char *name;

	json_object_foreach(map, name, value)
		if (json_object_get(other, name))
			json_array_append_new(names, json_string(name));
	return names;
}

static void compare_sections(json_t *changes, const struct section *section, const char *prefix,
			     json_t *from, json_t *to);

static void compare_named(json_t *changes, const struct setting *setting, const char *prefix,
			  json_t *from, json_t *to)
{
	json_auto_t *either = json_object();
	json_auto_t *order_before = names_also_in(from, to), *order_after = names_also_in(to, from);
	const char *name;
	json_t *value;

	json_object_update(either, from);
	json_object_update(either, to);
	json_object_foreach(either, name, value) {
		g_autofree char *path = g_strconcat(prefix, ".", name, NULL);
		json_t *before = json_object_get(from, name), *after = json_object_get(to, name);

		if (before && after)
			compare_sections(changes, setting->section, path, before, after);
		else
			add_change(changes, path, EFFECT_RELOAD, before, after);
	}
	/* Order decides who gets index 0, and which SL a class gets. */
	if (!json_equal(order_before, order_after))
		add_change(changes, prefix, EFFECT_RELOAD, order_before, order_after);
}

static void compare_sections(json_t *changes, const struct section *section, const char *prefix,
			     json_t *from, json_t *to)
{
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		json_t *before = json_object_get(from, setting->key);
		json_t *after = json_object_get(to, setting->key);

		if (!before && !after)
			continue;
		g_autofree char *path = g_strconcat(prefix, *prefix ? "." : "", setting->key, NULL);

		if (setting->shape == SHAPE_SECTION)
			compare_sections(changes, setting->section, path, before, after);
		else if (setting->shape == SHAPE_NAMED_SECTIONS)
			compare_named(changes, setting, path, before, after);
		else if (!json_equal(before, after))
			add_change(changes, path, setting->effect, before, after);
	}
}

static json_t *compare_settings(const struct policy *running, const struct policy *next)
{
	json_auto_t *from = policy_to_json(running), *to = policy_to_json(next);
	json_t *changes = json_array();

	compare_sections(changes, &policy_section, "", from, to);
	if (running->topology.text && next->topology.text &&
	    strcmp(running->topology.text, next->topology.text) != 0)
		add_change(changes, "topology.file.plan", EFFECT_RELOAD, NULL, NULL);
	for (const struct setting *secret = secrets_section.settings; secret->key; secret++) {
		json_auto_t *before = setting_to_json(secret, &running->secrets);
		json_auto_t *after = setting_to_json(secret, &next->secrets);
		g_autofree char *path = g_strconcat("keys.file.", secret->key, NULL);

		if (before != after && !json_equal(before, after))
			add_change(changes, path, secret->effect, NULL, NULL);
	}
	return changes;
}

enum move { MOVE_LOST, MOVE_DEMOTED, MOVE_GAINED, MOVE_PROMOTED, MOVE_COUNT };

static const struct {
	const char *key, *one, *many;
} moves[MOVE_COUNT] = {
	[MOVE_LOST] = { "lost", "port loses it", "ports lose it" },
	[MOVE_DEMOTED] = { "demoted", "port goes from full to limited",
			   "ports go from full to limited" },
	[MOVE_GAINED] = { "gained", "port joins", "ports join" },
	[MOVE_PROMOTED] = { "promoted", "port goes from limited to full",
			    "ports go from limited to full" },
};

struct port_comparison {
	const struct fabric *fabric;
	const struct grants *before, *after;
	json_t *partitions, *bounce;
	json_t **by_pkey;
	unsigned listed;
};

static json_t *port_set_new(void)
{
	return json_pack("{si s[]}", "count", 0, "ports");
}

static void port_set_add(struct port_comparison *c, json_t *set, port_id port)
{
	json_t *count = json_object_get(set, "count");

	json_integer_set(count, json_integer_value(count) + 1);
	if (c->listed++ < PORTS_LISTED_MAX)
		json_array_append_new(json_object_get(set, "ports"), json_port(c->fabric, port));
}

static void note_move(struct port_comparison *c, uint16_t pkey, enum move move, port_id port)
{
	json_t **partition = &c->by_pkey[pkey_base(pkey)];

	if (!*partition) {
		const char *name = grants_partition_name(c->after, pkey) ?:
					   grants_partition_name(c->before, pkey);

		*partition = json_pack("{ss so}", "name", name ?: "management", "pkey",
				       value_show_number(&type_pkey, pkey_base(pkey)));
		for (unsigned i = 0; i < MOVE_COUNT; i++)
			json_object_set_new(*partition, moves[i].key, port_set_new());
		json_array_append_new(c->partitions, *partition);
	}
	port_set_add(c, json_object_get(*partition, moves[move].key), port);
}

/* A key in use never moves, so index 0 changes at once only if one key leaves and another comes. */
static bool index0_waits(const struct key_list *before, const struct key_list *after)
{
	return after->fixed[0] && pkey_base(before->fixed[0]) != pkey_base(after->fixed[0]) &&
	       (key_list_find(after, before->fixed[0]) || key_list_find(before, after->fixed[0]));
}

static void compare_port(struct port_comparison *c, port_id port)
{
	const struct key_list *before = grants_keys(c->before, port),
			      *after = grants_keys(c->after, port);

	if (index0_waits(before, after))
		port_set_add(c, c->bounce, port);
	if (before->count == after->count &&
	    memcmp(before->keys, after->keys, before->count * sizeof(uint16_t)) == 0)
		return;
	for (unsigned i = 0; i < before->count; i++) {
		uint16_t key = before->keys[i], kept = key_list_find(after, key);

		if (kept != key && key_list_find(before, key) == key)
			note_move(c, key,
				  !kept		   ? MOVE_LOST :
				  kept & PKEY_FULL ? MOVE_PROMOTED :
						     MOVE_DEMOTED,
				  port);
	}
	for (unsigned i = 0; i < after->count; i++)
		if (!key_list_find(before, after->keys[i]))
			note_move(c, after->keys[i], MOVE_GAINED, port);
}

json_t *policy_compare(const struct policy *running, const struct policy *next,
		       const struct fabric *fabric, port_id own_port)
{
	g_autofree json_t **by_pkey = g_malloc0_n(PKEY_FULL, sizeof(*by_pkey));
	struct port_comparison c = {
		.fabric = fabric,
		.partitions = json_array(),
		.bounce = port_set_new(),
		.by_pkey = by_pkey,
	};

	if (fabric) {
		c.before = grants_make(running, fabric, own_port);
		c.after = grants_when_renamed(next, fabric, own_port);
		for (port_id port = 0; port < fabric->port_count; port++)
			if (port_is_addressable(fabric, port))
				compare_port(&c, port);
		shared_release(c.before);
		shared_release(c.after);
	}
	return json_pack("{so so so}", "settings", compare_settings(running, next), "partitions",
			 c.partitions, "bounce", c.bounce);
}

static void append_value(GString *text, const json_t *value)
{
	g_autofree char *literal = json_dumps(value, JSON_ENCODE_ANY);
	const char *shown = json_is_null(value) ? "not set" : json_string_value(value) ?: literal;
	g_autofree char *cut =
		g_utf8_substring(shown, 0, MIN(g_utf8_strlen(shown, -1), VALUE_SHOWN_MAX));

	g_string_append_printf(text, "%s%s", cut, strlen(cut) < strlen(shown) ? "..." : "");
}

static void append_setting(GString *text, const json_t *change)
{
	const json_t *from = json_object_get(change, "from"), *to = json_object_get(change, "to");
	const char *needs = json_text_at(change, "needs");

	g_string_append_printf(text, "%s: ", json_text_at(change, "setting"));
	if (json_is_null(from) && json_is_null(to)) {
		g_string_append(text, "changed");
	} else if (json_is_object(from) != json_is_object(to)) {
		g_string_append(text, json_is_object(to) ? "added" : "removed");
	} else {
		append_value(text, from);
		g_string_append(text, " -> ");
		append_value(text, to);
	}
	if (strcmp(needs, effect_names[EFFECT_RESTART]) == 0)
		g_string_append(text, " (needs a restart)");
	else if (strcmp(needs, effect_names[EFFECT_BOUNCE]) == 0)
		g_string_append(text, " (a link that is up needs a bounce)");
	g_string_append_c(text, '\n');
}

static void append_port_set(GString *text, const json_t *set, const char *one, const char *many)
{
	json_int_t count = json_integer_at(set, "count");

	if (!count)
		return;
	g_string_append_printf(text, "  %s: ", counted(count, one, many).text);
	review_append_ports(text, json_object_get(set, "ports"), count);
	g_string_append_c(text, '\n');
}

char *policy_comparison_text(const json_t *comparison)
{
	const json_t *bounce = json_object_get(comparison, "bounce");
	GString *text = g_string_new(NULL);
	const json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(comparison, "settings"), index, entry)
		append_setting(text, entry);
	json_array_foreach(json_object_get(comparison, "partitions"), index, entry) {
		g_string_append_printf(text, "partition %s (%s):\n", json_text_at(entry, "name"),
				       json_text_at(entry, "pkey"));
		for (unsigned i = 0; i < MOVE_COUNT; i++)
			append_port_set(text, json_object_get(entry, moves[i].key), moves[i].one,
					moves[i].many);
	}
	if (json_integer_at(bounce, "count"))
		g_string_append(text, "index 0:\n");
	append_port_set(text, bounce, "port keeps its present key there until its link is bounced",
			"ports keep their present key there until their links are bounced");
	if (!text->len)
		g_string_append(text, "Nothing changes.\n");
	return g_string_free(text, FALSE);
}

static void keep_running(const struct section *section, void *next, const void *running,
			 struct arena *arena)
{
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		void *field = (char *)next + setting->offset;
		const void *old = (const char *)running + setting->offset;

		if (setting->shape == SHAPE_SECTION)
			keep_running(setting->section, field, old, arena);
		if (setting->effect != EFFECT_RESTART)
			continue;
		memcpy(field, old, setting->size);
		if (setting_given(setting, next))
			*setting_given(setting, next) = *setting_given(setting, running);
		/* What is not a number is a string, which belongs to the running policy. */
		if (setting->type->read && *(const char **)field)
			*(const char **)field = arena_string(arena, *(const char **)field);
	}
}

int policy_succeed(struct policy *next, const struct policy *running, const struct fabric *fabric,
		   port_id own_port, struct error *err)
{
	FAULTS(faults);

	keep_running(&policy_section, next, running, next->arena);
	if (!fabric)
		return 0;

	struct grants *grants = grants_when_renamed(next, fabric, own_port);

	faults.file = next->path;
	review_capacity(grants, fabric, &faults);
	shared_release(grants);
	if (own_port != NO_PORT && !policy_allows_manager(next, fabric->ports[own_port].guid))
		faults_error(&faults, (struct place){ 0 },
			     "manager.allowed leaves out this manager's own port; add %s",
			     value_format(&type_guid, fabric->ports[own_port].guid).text);
	return faults_summarize(&faults, err);
}
