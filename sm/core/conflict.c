#include "sm/core/conflict.h"

#include <glib.h>

/* No policy chooses a host by this, so the host is in the groups of neither name. */
static const char disputed_name[] = "(name in dispute)";

int conflict_compare(const struct ledger_record *a, const struct ledger_record *b)
{
	size_t common = MIN(a->value_size, b->value_size);

	if (a->deleted || b->deleted)
		return b->deleted - a->deleted;
	return (common ? memcmp(a->value, b->value, common) : 0) ?:
		       (a->value_size > b->value_size) - (a->value_size < b->value_size);
}

static void fail_closed(struct ledger_record *outcome, const struct ledger_record *other,
			const struct ledger_record **loser)
{
	switch (outcome->kind) {
	case LEDGER_TENANT:
		break;
	case LEDGER_TENANT_MEMBER:
		if (!other->deleted)
			break;
		G_GNUC_FALLTHROUGH;
	case LEDGER_ACK:
		outcome->deleted = true;
		outcome->value_size = 0;
		break;
	case LEDGER_NAME:
		if (other->deleted)
			break;
		outcome->value = (const uint8_t *)disputed_name;
		outcome->value_size = strlen(disputed_name);
		outcome->contested = true;
		break;
	case LEDGER_POLICY:
		*loser = other->deleted ? NULL : other;
		break;
	default:
		outcome->contested |= other->deleted;
	}
}

struct ledger_record conflict_settle(const struct ledger_record *ours,
				     const struct ledger_record *theirs,
				     const struct ledger_record **loser)
{
	struct lineage both = lineage_join(&ours->lineage, &theirs->lineage);
	bool we_know_all = lineage_equal(&both, &ours->lineage);

	*loser = NULL;
	if (we_know_all != lineage_equal(&both, &theirs->lineage))
		return we_know_all ? *ours : *theirs;
	int order = conflict_compare(ours, theirs);
	struct ledger_record outcome = order >= 0 ? *ours : *theirs;

	outcome.lineage = both;
	outcome.contested = ours->contested || theirs->contested;
	if (order)
		fail_closed(&outcome, order > 0 ? theirs : ours, loser);
	return outcome;
}
