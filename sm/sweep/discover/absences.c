/* Switches, and cables between switches, that have gone: problems until they return or are
 * acknowledged. */
#include "ib/base/text.h"
#include "sm/sweep/discover/private.h"

struct absence {
	struct port_key port; /* port 0 for a switch */
	struct port_key far_end;
	char names[2][DESCRIPTION_SIZE]; /* of the two nodes */
	bool stored, reported;
	bool replaced; /* one of a switch's cables leads to another now */
};

enum { VALUE_SIZE = sizeof(struct port_key) + 2 * DESCRIPTION_SIZE };

static const char *kind_of(const struct absence *absence)
{
	return absence->port.number ? "cable_gone" : "switch_gone";
}

static struct name spell(const char *node, const struct port_key *key)
{
	char clean[DESCRIPTION_SIZE + 1];
	struct name name;

	if (node)
		text_clean(clean, node, DESCRIPTION_SIZE);
	else
		g_snprintf(clean, sizeof(clean), "0x%016" G_GINT64_MODIFIER "x",
			   port_key_guid(key));
	g_snprintf(name.text, sizeof(name.text), key->number ? "%s[%u]" : "%s", clean, key->number);
	return name;
}

static guint hash_key(const void *key)
{
	return port_key_guid(key) * 257 + ((const struct port_key *)key)->number;
}

static gboolean equal_keys(const void *a, const void *b)
{
	return port_key_equal(a, b);
}

GHashTable *absences_new(void)
{
	return g_hash_table_new_full(hash_key, equal_keys, g_free, NULL);
}

static void recall(void *absences, const struct ledger_record *record)
{
	struct absence absence = { .stored = true };

	if (record->key_size != sizeof(absence.port) || record->value_size < VALUE_SIZE)
		return;
	memcpy(&absence.port, record->key, sizeof(absence.port));
	memcpy(&absence.far_end, record->value, sizeof(absence.far_end));
	memcpy(absence.names, record->value + sizeof(absence.far_end), sizeof(absence.names));
	g_hash_table_add(absences, g_memdup2(&absence, sizeof(absence)));
}

void absences_load(struct discovery *discovery)
{
	journal_close_problem(discovery->model->journal, "cable_gone", NULL);
	journal_close_problem(discovery->model->journal, "switch_gone", NULL);
	g_hash_table_remove_all(discovery->absences);
	discovery->has_compared_trunks = false;
	if (discovery->model->term)
		ledger_each(discovery->model->ledger, LEDGER_GONE, recall, discovery->absences);
}

void absence_add(struct discovery *discovery, struct port_key near, struct port_key far)
{
	struct absence absence = { near, .far_end = far };
	const struct port_key *ends[] = { &near, &far };

	if (g_hash_table_contains(discovery->absences, &near) ||
	    g_hash_table_contains(discovery->absences, &far))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		struct name name = names_recall(discovery->model, port_key_guid(ends[i]));

		memcpy(absence.names[i], name.text, strnlen(name.text, DESCRIPTION_SIZE));
	}
	g_hash_table_add(discovery->absences, g_memdup2(&absence, sizeof(absence)));
}

void absence_note(struct discovery *discovery, port_id port)
{
	const struct model *model = discovery->model;

	if ((model->routed || (model->subnet->observe && model->established)) &&
	    own_link_is_up(model))
		absence_add(discovery, port_key_of(model->fabric, port),
			    port_key_of(model->fabric, link_peer(model, port)));
}

/* A device chooses its own name, so only a plain one goes into a command to paste. */
static bool is_plain(const char *name)
{
	return g_regex_match_simple("^[A-Za-z][A-Za-z0-9_.-]*(\\[[0-9]+\\])?$", name, 0, 0);
}

static void report(struct journal *journal, struct absence *absence)
{
	struct name near = spell(absence->names[0], &absence->port),
		    far = spell(absence->names[1], &absence->far_end);
	struct name subject = spell(NULL, &absence->port),
		    far_guid = spell(NULL, &absence->far_end);
	const char *ack_name = is_plain(near.text) ? near.text : subject.text;
	bool is_cable = absence->port.number;
	struct site site = { port_key_guid(&absence->port), port_key_guid(&absence->far_end),
			     absence->port.number, absence->far_end.number };

	if (is_cable)
		journal_open_problem_at(
			journal, site, SEVERITY_WARNING, kind_of(absence), subject.text,
			"the cable %s <-> %s has gone. Check it; if it is meant to be "
			"gone, run `maism ack '%s'`",
			near.text, far.text, ack_name);
	else
		journal_open_problem_at(
			journal, site, SEVERITY_ERROR, kind_of(absence), subject.text,
			"switch %s is out of reach. Check its power and cables; if it "
			"is meant to be gone, run `maism ack %s`",
			near.text, ack_name);
	journal_allow_ack(journal, kind_of(absence), subject.text,
			  (const char *const[]){ near.text, subject.text,
						 is_cable ? far.text : NULL, far_guid.text, NULL });
	/* The journal holds only so many. */
	absence->reported = journal_has_problem(journal, kind_of(absence), subject.text);
}

static void withdraw(struct journal *journal, struct absence *absence)
{
	if (absence->reported)
		journal_close_problem(journal, kind_of(absence), spell(NULL, &absence->port).text);
	absence->reported = false;
}

static bool forget(const struct model *model, struct absence *absence)
{
	withdraw(model->journal, absence);
	if (absence->stored)
		ledger_delete(model->ledger, LEDGER_GONE, &absence->port, sizeof(absence->port));
	return true;
}

/* Of the switch that has this port, or NULL. */
static struct absence *absence_of_switch(const struct discovery *discovery, struct port_key key)
{
	key.number = 0;
	return g_hash_table_lookup(discovery->absences, &key);
}

static gboolean review_cable(void *key, void *value G_GNUC_UNUSED, void *context)
{
	const struct discovery *discovery = context;
	const struct fabric *fabric = discovery->fabric;
	struct absence *absence = key, *gone_switch = NULL;
	const struct port_key ends[] = { absence->port, absence->far_end };
	bool is_back = false, is_explained = false;

	if (!absence->port.number)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		port_id port = port_key_find(fabric, &ends[i]);

		if (port == NO_PORT)
			gone_switch = absence_of_switch(discovery, ends[i]);
		/* The switch's own problem covers it, and so does an order or a refusal. */
		is_explained |= port == NO_PORT ?
					gone_switch != NULL :
					fabric->ports[port].physical_state == PHYSICAL_DISABLED ||
						discovery->model->ports[port].refused;
		is_back |= port != NO_PORT && fabric->ports[port].peer != NO_PORT;
	}
	if (is_back && gone_switch)
		gone_switch->replaced = true;
	if (is_back)
		return forget(discovery->model, absence);
	if (is_explained)
		withdraw(discovery->model->journal, absence);
	else if (!absence->reported)
		report(discovery->model->journal, absence);
	return false;
}

static gboolean review_switch(void *key, void *value G_GNUC_UNUSED, void *context)
{
	const struct model *model = context;
	struct absence *absence = key;
	uint8_t record[VALUE_SIZE];

	if (!absence->port.number &&
	    (absence->replaced || port_key_find(model->fabric, &absence->port) != NO_PORT))
		return forget(model, absence);
	if (!absence->port.number && !absence->reported)
		report(model->journal, absence);
	if (model->term && !absence->stored) {
		memcpy(record, &absence->far_end, sizeof(absence->far_end));
		memcpy(record + sizeof(absence->far_end), absence->names, sizeof(absence->names));
		ledger_put(model->ledger, LEDGER_GONE, &absence->port, sizeof(absence->port),
			   record, sizeof(record));
		absence->stored = true;
	}
	return false;
}

void absences_update(struct discovery *discovery)
{
	if (!model_take_stale(discovery->model, STALE_ABSENCES))
		return;
	if (discovery->model->term && !discovery->has_compared_trunks)
		trunks_find_missing(discovery);
	discovery->has_compared_trunks = true;
	g_hash_table_foreach_remove(discovery->absences, review_cable, discovery);
	g_hash_table_foreach_remove(discovery->absences, review_switch, discovery->model);
	if (discovery->model->term)
		trunks_record(discovery->model);
}

static bool is_acknowledged(const struct model *model, const struct absence *absence)
{
	return absence && absence->reported &&
	       !journal_has_problem(model->journal, kind_of(absence),
				    spell(NULL, &absence->port).text);
}

/* A switch takes its cables with it. */
void absences_follow_acks(struct discovery *discovery)
{
	g_autoptr(GPtrArray) ended = g_ptr_array_new();
	struct absence *absence;
	GHashTableIter all;

	g_hash_table_iter_init(&all, discovery->absences);
	while (g_hash_table_iter_next(&all, (void **)&absence, NULL))
		if (is_acknowledged(discovery->model, absence) ||
		    is_acknowledged(discovery->model,
				    absence_of_switch(discovery, absence->port)) ||
		    is_acknowledged(discovery->model,
				    absence_of_switch(discovery, absence->far_end)))
			g_ptr_array_add(ended, absence);
	for (unsigned i = 0; i < ended->len; i++) {
		forget(discovery->model, ended->pdata[i]);
		g_hash_table_remove(discovery->absences, ended->pdata[i]);
	}
}
