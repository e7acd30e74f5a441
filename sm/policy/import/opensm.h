/* opensm: what the readers of OpenSM's files share. */
#pragma once

#include "sm/policy/import/draft.h"

void import_opensm_conf(struct draft *draft, const char *text);
void import_opensm_partitions(struct draft *draft, const char *text);
void import_opensm_qos_policy(struct draft *draft, const char *text);
void import_opensm_guid2lid(struct draft *draft, const char *text);
void import_opensm_guid2mkey(struct draft *draft, const char *text);

/* As C reads numbers, so a leading 0 means octal. */
static inline bool opensm_number(const char *text, uint64_t *number)
{
	if (text[0] == '0' && g_ascii_isdigit(text[1]))
		return g_ascii_string_to_unsigned(text, 8, 0, UINT64_MAX, number, NULL);
	return value_parse_number(text, number);
}

/* opensm.conf */

struct opensm_option {
	const char *name, *value;
	struct place place;
};

#define OPENSM_ADAPTIVE_ENGINES "ar_* dfp* kdor-hc"

/* Sets routing.adaptive if the options, by name, ask for it. */
void opensm_adaptive(struct draft *draft, GHashTable *options);
/* Says what is lost with an option that has no counterpart. */
void opensm_leftover(struct draft *draft, const struct opensm_option *option);
/* False unless the option is one of the VL tables. */
bool opensm_table(struct draft *draft, const struct opensm_option *option);
/* Adds the tables that OpenSM writes, with QoS on, wherever none are given. */
void opensm_default_tables(struct draft *draft);

/* From all of the options, since some come once for each SL. */
void opensm_congestion(struct draft *draft, const struct opensm_option *all, unsigned count);

/* partitions.conf */

/* OpenSM takes the start of a word for the whole. */
static inline bool opensm_abbreviates(const char *word, const char *whole)
{
	return g_str_has_prefix(whole, word);
}

/* Cuts "name = value" in two, and returns the value or NULL. */
char *opensm_split_pair(char *text);

/* Codes, as the file has them. */
struct group_flags {
	uint64_t mtu, rate, sl, qkey, traffic_class, flow_label;
	uint16_t scopes; /* a bit for each */
};

#define GROUP_FLAGS_DEFAULT ((struct group_flags){ .mtu = 4, .rate = 3 })

struct opensm_partition {
	char *name; /* OpenSM's */
	char *key; /* the policy's name for it */
	unsigned pkey, sl;
	json_t *settings; /* in the draft */
};

struct group_line {
	struct opensm_partition *partition;
	struct group_flags flags;
	uint8_t mgid[16];
	struct place place;
};

/* The groups that OpenSM has made so far. */
struct opensm_groups {
	struct draft *draft;
	const struct place *place;
	GHashTable *mgids;
	GArray *waiting; /* of struct group_line */
};

/* Takes a flag of a group, and warns of any other. */
void opensm_group_flag(const struct opensm_groups *groups, struct group_flags *flags,
		       const char *name, const char *value);
void opensm_add_broadcast(const struct opensm_groups *groups, struct opensm_partition *partition,
			  const struct group_flags *flags);
/* `text` runs from after "mgid=" to the end of its line, and `head` has the rule's flags. */
void opensm_add_group(const struct opensm_groups *groups, struct opensm_partition *partition,
		      const struct group_flags *head, const char *text);

/* OpenSM reads the file at each sweep, so IP groups above their broadcast group come with the
 * second. */
void opensm_finish_groups(struct opensm_groups *groups);

/* One entry of a rule's list of ports. */
struct mention {
	struct opensm_partition *partition;
	enum member_kind kind;
	uint64_t guid;
	bool full, index0;
};

extern const struct member_keyword {
	const char *theirs, *ours;
} member_keywords[MEMBER_PORT];

/* Gives the partitions their members and index 0. The first mention is of the default partition. */
void opensm_add_members(struct draft *draft, const struct mention *mentions, unsigned count);

/* qos-policy.conf */

enum block_kind { BLOCK_GROUP, BLOCK_LEVEL, BLOCK_RULE, BLOCK_ULPS, BLOCK_SETUP, BLOCK_COUNT };

/* Fills an array of {line, pairs: [{line, key, value}]} for each kind. False after an error. */
bool opensm_read_blocks(struct draft *draft, const char *text, json_t *const blocks[BLOCK_COUNT]);
/* The name of the class that has this SL, made if need be. The first to be made is the default. */
const char *opensm_class(struct draft *draft, unsigned sl, const char *wish);
