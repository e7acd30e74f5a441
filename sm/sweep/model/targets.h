/*
 * targets: the nodes that an operator's order is for. A host can rename itself, to slip out of an
 * order or into one, so the names that nodes show are held against those that were accepted.
 */
#pragma once

#include "ib/selection.h"
#include "sm/sweep/model/model.h"

enum target_kind {
	TARGET_PRESENT,
	TARGET_GONE_TOO, /* for what is to be brought back */
	TARGET_AS_SHOWN, /* for accepting those names; a server must have been one before */
};

/* As selection_find(). It refuses words whose meaning a name that is not accepted has changed. */
GArray *targets_select(const struct model *model, const char *text, enum target_kind kind,
		       struct error *err);
