/*
 * pattern: node descriptions with globs and host ranges, such as "gpu[001-128,200] mlx5_?".
 *
 * A pattern matches a whole description or its first word, which is usually the host's name. In a
 * range, a number has at least as many digits as the range's first, and no more zeros in front than
 * that takes. Matching never backtracks.
 *
 * A pattern that starts with "=" is strict, as opa-fm's are: it matches only a whole description,
 * "?" may stand for nothing, a wildcard never takes digits from a range before it, and only a "*"
 * at either end stands for more than plain bytes.
 */
#pragma once

#include <glib.h>

#include "ib/fabric.h"

#define PATTERN_STRICT '='
#define PATTERN_PLAIN_BYTES G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-,=_. "

bool pattern_is_valid(const char *pattern);
/* The pattern must be valid. */
bool pattern_matches(const char *pattern, const char *description);

/* A fabric's nodes in order of description, so that most patterns try only a few. */
struct description_index;

struct description_index *description_index_new(const struct fabric *fabric);
void description_index_free(struct description_index *index);
/* Appends the node_id of every match, some of them perhaps twice. */
void description_index_find(struct description_index *index, const char *pattern, GArray *nodes);
