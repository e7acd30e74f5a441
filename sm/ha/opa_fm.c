/*
 * Changing places with opa-fm, which expects to copy its database to every other manager.
 *
 * It hands over only to one that has its copy, or that says it is master already. So a standby that
 * outranks it makes that claim, in SMInfo alone: its role stays, and it writes nothing. While
 * opa-fm sees the claim it writes nothing either, so one that brings no handover is withdrawn.
 */
#include <infiniband/umad_sa.h>

#include "ib/attr_opa.h"
#include "ib/mad.h"
#include "sm/ha/state.h"

/* It has to finish the sweep that it is in, and then discover the fabric again. */
#define CLAIM_PATIENCE SECONDS(20)
#define CLAIM_PAUSE SECONDS(300)

enum {
	DISCOVERIES_PER_CLAIM = 20, /* of our own, by which a large fabric makes it longer */
	SYNC_STATUS = 1, /* the attribute, and the modifier that reads it */
	SYNC_STATUS_SIZE = 88,
	SYNC_VERSION = FIELD(SA_HEADER_SIZE, 0, 32),
};

static bool is_owed_the_fabric(const struct ha *ha)
{
	const struct peer *master = ha->leader, *other = election_best_other(ha, SM_STANDBY);
	struct candidate self = election_self(ha);

	return ha->subnet->dialect == DIALECT_OMNIPATH && ha->subnet->role == SM_STANDBY &&
	       !election_hides(ha) && ha->handover.phase == HANDOVER_NONE && master &&
	       !master->as.version && peer_is(master, SM_MASTER) &&
	       candidate_outranks(&self, &master->as) &&
	       !(other && candidate_outranks(&other->as, &self));
}

void opa_fm_withdraw_claim(struct ha *ha, const char *why)
{
	if (!ha->claim.is_shown || !ha->leader)
		return;
	ha->claim = (struct claim){ .until = ha->now + CLAIM_PAUSE };
	journal_open_problem(
		ha->subnet->journal, SEVERITY_WARNING, "handover_withheld", "",
		"%s was asked for the fabric, and %s. See that its MKey and SmKey are "
		"those of the keys file, or stop it. It is asked again every five minutes",
		ha->leader->name, why);
}

void opa_fm_step(struct ha *ha)
{
	struct claim *claim = &ha->claim;

	/* A master that is slow to answer has not gone, so the claim or the pause runs on. */
	if (ha->subnet->role == SM_STANDBY && !ha->leader)
		return;
	if (!is_owed_the_fabric(ha)) {
		*claim = (struct claim){ 0 };
		journal_close_problem(ha->subnet->journal, "handover_withheld", "");
		return;
	}
	if (ha->now >= claim->until && claim->is_shown) {
		opa_fm_withdraw_claim(ha, "has not handed it over");
	} else if (ha->now >= claim->until) {
		*claim = (struct claim){ true,
					 ha->now + CLAIM_PATIENCE +
						 DISCOVERIES_PER_CLAIM * ha->discovery_duration };
		ha->leader->next_poll = 0; /* a poll that shows a new state makes it sweep */
		ha_step_by(ha, 0);
	}
	ha_step_by(ha, claim->until);
}

Status_t opa_fm_listen(struct ha *ha)
{
	if (ha->subnet->dialect != DIALECT_OMNIPATH)
		return VSTATUS_OK;
	return mai_filter_aid(ha->gsi, VFILTER_SHARE, MAI_TYPE_EXTERNAL, NULL, CLASS_OPA_FM_SYNC,
			      UMAD_SA_METHOD_GET_TABLE, SYNC_STATUS);
}

/*
 * Without an answer it forgets us and sweeps, every few seconds. With any version of its protocol
 * it goes on to compare configurations, and disables us. To "not known" it asks again at its next
 * sweep.
 */
void opa_fm_serve(struct ha *ha, Mai_t *mad)
{
	if (mad->base.amod != SYNC_STATUS || mad->addrInfo.pkey != (PKEY_DEFAULT | PKEY_FULL) ||
	    mad->active & MAI_ACT_PAYLOAD)
		return;
	mad->base.method |= UMAD_METHOD_RESP_MASK;
	mad->datasize = SA_HEADER_SIZE + SYNC_STATUS_SIZE;
	memset(mad->data, 0, mad->datasize);
	rmpp_start_transfer(mad->data);
	field_put(mad->data, VENDOR_OUI, OPA_OUI);
	field_put(mad->data, SA_RECORD_WORDS, SYNC_STATUS_SIZE / 8);
	field_put(mad->data, SYNC_VERSION, UINT32_MAX);
	mai_send(ha->gsi, mad);
}
