/* What the parts of the importer for opafm.xml share. */
#pragma once

#include "sm/policy/import/opa_values.h"

/* The instance adds to the common part, or overrides it. The common part may be NULL. */
enum { SCOPE_COMMON, SCOPE_INSTANCE, SCOPE_COUNT };

enum { FABRICS_MAX = 1000, QOS_GROUPS_MAX = 32, UNCAPPED = INT32_MAX };

/* Definitions by name, from both scopes. */
enum catalog { DEVICE_GROUPS, APPLICATIONS, QOS_GROUPS, CATALOG_COUNT };

/* A <QOSGroup>, or the virtual fabrics that have one SL by settings of their own. */
struct qos_group {
	const struct element *element; /* NULL for the one that those without QoS share */
	unsigned sl, multicast_sl; /* POLICY_UNSET until they are assigned */
	unsigned stated_multicast_sl; /* what the <SL> of a multicast group must be to fit */
	unsigned lifetime_factor;
	bool priority, carries_multicast;
	bool active; /* a virtual fabric that does not stand by uses it */
	unsigned share; /* per cent, as far as it is stated */
	unsigned open_shares; /* how many parts of the rest it takes */
	char *class_name;
};

/* The service IDs or the MGIDs of a virtual fabric's applications. */
struct selection {
	GArray *sets; /* of struct id_set */
	bool unmatched; /* and all that no virtual fabric lists */
};

struct virtual_fabric {
	const struct element *element;
	const char *name;
	uint16_t pkey;
	bool secure, standby;
	unsigned mtu, rate_mbps; /* caps, or UNCAPPED */
	struct selection services, mgids;
	struct qos_group *qos;
	json_t *full, *members; /* names; the full ones are among the members too */
	json_t *partition; /* borrowed, as its name is; NULL while it stands by */
	const char *partition_name;
};

struct converter {
	struct draft *draft;
	const struct element *const *scopes;
	GHashTable *catalogs[CATALOG_COUNT];
	json_t *device_groups; /* by name, the members that each has become */
	struct virtual_fabric fabrics[FABRICS_MAX], *fabrics_end;
	struct qos_group qos_groups[QOS_GROUPS_MAX], *qos_end;
	unsigned id_set_count;
};

/* The setting at a path such as "Sm/Lmc" that holds for the instance, or NULL. */
const struct element *opa_setting(const struct element *const scopes[SCOPE_COUNT],
				  const char *path);
void import_opa_settings(struct draft *draft, const struct element *const scopes[SCOPE_COUNT]);
void import_opa_guards(struct draft *draft, const struct element *const scopes[SCOPE_COUNT]);
/* Virtual fabrics, with their device groups, applications, QoS and multicast groups. */
void import_virtual_fabrics(struct draft *draft, const struct element *const scopes[SCOPE_COUNT]);

/* NULL, with an error, if there is no such definition. */
const struct element *opa_look_up(struct converter *c, enum catalog catalog,
				  const struct element *reference);
/* The definitions that `tag` names in `parent`, and all that they include, each once. */
GPtrArray *opa_gather(struct converter *c, enum catalog catalog, const struct element *parent,
		      const char *tag);

/* The first that has this key and does not stand by. There must be one. */
struct virtual_fabric *opa_first_with(struct converter *c, uint16_t pkey);

/* The steps, in their order. The first two fill the virtual fabrics in. */
void opa_read_members(struct converter *c, struct virtual_fabric *fabric);
void opa_assign_sls(struct converter *c);
void opa_add_partitions(struct converter *c);
void opa_add_classes(struct converter *c);
void opa_add_rules(struct converter *c);
void opa_add_multicast(struct converter *c);
void opa_add_delay_mtu(struct converter *c);

/* Lists of members, in which "all" holds every other. */
bool opa_names_hold(const json_t *names, const char *name);
void opa_names_add(json_t *names, const json_t *more);
