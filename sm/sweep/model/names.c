/* What nodes are called, and which of those names the policy heeds. */
#include "ib/base/text.h"
#include "ib/name_map.h"
#include "sm/sweep/model/model.h"

/* Twice the nodes that are managed. Beyond that, the names of nodes that are away are dropped. */
enum { NAMES_MAX = 1 << 17 };

struct accepted_name {
	uint64_t guid; /* first, as the key of the table */
	char text[DESCRIPTION_SIZE + 1];
};

/*
 * What firmware shows until a host has booted or a switch is named. It is matched whole, and leaves
 * no room for a host's name, since a node may go from one such text to another freely.
 */
#define FACTORY_TEXT                                                                               \
	"^(?:(?:MT\\d+ +)?(?:(?:Connect|BlueField|Infini|Quantum|Switch)[\\w-]* +)?"               \
	"(?:Mellanox|NVIDIA) Technologies(?: Aggregation Node)?"                                   \
	"|(?:QLogic|Intel) Infiniband HCA(?: qib\\d+)?|OmniPth[0-9a-f]+"                           \
	"|(?:localhost(?:\\.localdomain)?|\\(none\\))?(?: "                                        \
	"(?:HCA-\\d+|(?:mlx\\d|hfi1)_\\d+|ibp\\w+))?) *$"

static bool is_factory_text(const struct model *model, const char *text)
{
	return g_regex_match(model->factory_text, text, 0, NULL);
}

void names_init(struct model *model)
{
	model->names = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	model->factory_text = g_regex_new(FACTORY_TEXT, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
}

static struct accepted_name *accepted_name(const struct model *model, node_id node)
{
	return g_hash_table_lookup(model->names, &model->fabric->nodes[node].guid);
}

static void enter(GHashTable *names, uint64_t guid, const void *text, size_t size)
{
	struct accepted_name *name = g_new(struct accepted_name, 1);

	name->guid = guid;
	text_clean(name->text, text, MIN(size, DESCRIPTION_SIZE));
	g_hash_table_add(names, name);
}

static void recall(void *names, const struct ledger_record *record)
{
	if (record->key_size == sizeof(uint64_t) && record->value_size)
		enter(names, field_get(record->key, FIELD(0, 0, 64)), record->value,
		      record->value_size);
}

void names_load(struct model *model)
{
	g_hash_table_remove_all(model->names);
	ledger_each(model->ledger, LEDGER_NAME, recall, model->names);
	for (node_id node = 0; node < model->fabric->node_count; node++)
		names_note(model, node);
}

static gboolean forget_if_away(void *guid, void *name G_GNUC_UNUSED, void *context)
{
	const struct model *model = context;
	uint64_t key = htobe64(*(uint64_t *)guid);

	if (fabric_find_node(model->fabric, *(uint64_t *)guid) != NO_NODE)
		return false;
	ledger_delete(model->ledger, LEDGER_NAME, &key, sizeof(key));
	return true;
}

static void store(struct model *model, uint64_t guid, const char *name)
{
	uint64_t key = htobe64(guid);

	if (g_hash_table_size(model->names) >= NAMES_MAX)
		g_hash_table_foreach_remove(model->names, forget_if_away, model);
	enter(model->names, guid, name, strlen(name));
	ledger_put(model->ledger, LEDGER_NAME, &key, sizeof(key), name, strlen(name));
}

static void regroup(struct model *model, const struct node *node)
{
	for (unsigned number = 0; number <= node->port_count; number++)
		if (port_is_addressable(model->fabric, node->first_port + number))
			model_mark_dirty(model, node->first_port + number);
	model_changed(model, CHANGE_NAME);
}

/* The accepted name if that is not the present one, or NULL. The name map is the operator's word.
 */
static const char *other_name(const struct model *model, node_id id)
{
	const struct node *node = &model->fabric->nodes[id];
	const struct accepted_name *accepted = accepted_name(model, id);

	return accepted && strcmp(accepted->text, node->description) != 0 &&
			       !name_map_find(model->policy->names, node->guid) ?
		       accepted->text :
		       NULL;
}

static bool name_waits(const struct model *model, node_id node)
{
	return other_name(model, node) &&
	       !is_factory_text(model, model->fabric->nodes[node].description);
}

static bool chooses_by_description(const struct model *model)
{
	const struct policy *policy = model->policy;

	for (unsigned i = 0; i < policy->groups.count; i++)
		if (policy->groups.at[i].descriptions.count)
			return true;
	return tenants_size(model->tenants).hosts;
}

void names_note(struct model *model, node_id id)
{
	struct node *node = &model->fabric->nodes[id];
	const char *mapped = name_map_find(model->policy->names, node->guid);
	const uint8_t *shown = device_get(model->devices[id], UMAD_SM_ATTR_NODE_DESC, 0, 0);
	char text[DESCRIPTION_SIZE + 1];

	if (!mapped && !shown)
		return;
	text_clean(text, mapped ?: (const void *)shown, DESCRIPTION_SIZE);
	if (strcmp(text, node->description) != 0) {
		g_strlcpy(node->description, text, sizeof(node->description));
		regroup(model, node);
	}
	if (model->term && !mapped && !accepted_name(model, id) && !is_factory_text(model, text))
		store(model, node->guid, node->description);
	if (model->term && name_waits(model, id) && chooses_by_description(model))
		port_problem_open(
			model, node->first_port, PROBLEM_RENAMED,
			"\"%s\" now calls itself \"%s\", but keeps the groups of its old "
			"name. If the new one is right, run `maism accept 0x%016" G_GINT64_MODIFIER
			"x`",
			other_name(model, id), text, node->guid);
	else
		port_problem_close(model, node->first_port, PROBLEM_RENAMED);
}

bool names_accept(struct model *model, node_id id)
{
	const struct node *node = &model->fabric->nodes[id];

	if (node->absent || !name_waits(model, id))
		return false;
	journal_event_at(model->journal, site_of_node(model->fabric, id), SEVERITY_INFO,
			 "operator_accepted",
			 "\"%s\" is \"%s\" from now on, on an operator's order",
			 other_name(model, id), node->description);
	store(model, node->guid, node->description);
	regroup(model, node);
	port_problem_close(model, node->first_port, PROBLEM_RENAMED);
	return true;
}

struct fabric *names_as_accepted(const struct model *model)
{
	struct fabric *named = NULL;

	for (node_id node = 0; node < model->fabric->node_count; node++) {
		const char *name = other_name(model, node);

		if (!name)
			continue;
		named = named ?: fabric_copy(model->fabric);
		g_strlcpy(named->nodes[node].description, name, DESCRIPTION_SIZE + 1);
	}
	return named;
}

struct name names_recall(const struct model *model, uint64_t guid)
{
	node_id node = fabric_find_node(model->fabric, guid);
	const struct accepted_name *accepted = g_hash_table_lookup(model->names, &guid);
	struct name name;

	if (node != NO_NODE)
		return node_bare_name(model->fabric, node);
	if (accepted)
		g_strlcpy(name.text, accepted->text, sizeof(name.text));
	else
		g_snprintf(name.text, sizeof(name.text), "0x%016" G_GINT64_MODIFIER "x", guid);
	return name;
}

void names_withhold(struct model *model, node_id node)
{
	if (!chooses_by_description(model) || !accepted_name(model, node))
		return;
	store(model, model->fabric->nodes[node].guid, "(name lost)");
	regroup(model, &model->fabric->nodes[node]);
	names_note(model, node);
}
