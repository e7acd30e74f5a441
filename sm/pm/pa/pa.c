#include "sm/pm/pa/pa.h"

#include <errno.h>
#include <infiniband/umad_sa.h>

#include "sm/core/transfers.h"
#include "sm/pm/pa/query.h"

enum { REQUESTS_PER_STEP = 8 };

struct pa {
	IBhandle_t channel;
	struct transfers *transfers;
	struct pa_state state;
};

struct pa *pa_new(struct task *task, struct subnet *subnet, struct error *err)
{
	IBhandle_t channel;
	Status_t status;
	struct pa *pa;

	if (task_open(task, MAI_GSI_QP, &channel, err))
		return NULL;
	status = mai_filter_mclass(channel, VFILTER_SHARE, MAI_TYPE_EXTERNAL, NULL, PA_CLASS);
	if (status) {
		error_set(err, -EIO, "cannot listen for PA requests: %s", mai_status_text(status));
		return NULL;
	}
	pa = g_new0(struct pa, 1);
	pa->channel = channel;
	pa->transfers = transfers_new(channel);
	pa->state.subnet = subnet;
	return pa;
}

void pa_free(struct pa *pa)
{
	pa_state_clear(&pa->state);
	transfers_free(pa->transfers);
	g_free(pa);
}

void pa_add_image(struct pa *pa, const struct readings *readings)
{
	images_expire(&pa->state.images, readings->clock);
	images_add(&pa->state.images, readings);
}

void pa_forget_images(struct pa *pa)
{
	pa_state_clear(&pa->state);
}

static void serve(struct pa *pa, Mai_t *mad, uint64_t now)
{
	g_autoptr(GByteArray) reply = NULL;
	bool table = mad->base.method == UMAD_SA_METHOD_GET_TABLE;

	if (mad->base.method & UMAD_METHOD_RESP_MASK || pa->state.subnet->role != SM_MASTER ||
	    mad->addrInfo.pkey != (PKEY_DEFAULT | PKEY_FULL) ||
	    (table && !transfers_have_room(pa->transfers, mad->addrInfo.slid, now)))
		return;
	reply = pa_answer(&pa->state, &mad->base, mai_data(mad), mai_data_size(mad), now);
	mad->active |= MAI_ACT_PAYLOAD;
	mad->payload = reply->data;
	mad->payload_size = reply->len;
	/* A client whose reply is lost asks again, and MAI counts the failure. */
	if (table && !mad->base.status)
		transfers_send(pa->transfers, mad->addrInfo.slid, mad, now);
	else
		mai_send(pa->channel, mad);
}

uint64_t pa_step(struct pa *pa, uint64_t now)
{
	Mai_t mad;

	for (unsigned i = 0; i < REQUESTS_PER_STEP; i++) {
		if (mai_recv(pa->channel, &mad, MAI_RECV_NOWAIT) != VSTATUS_OK)
			return NEVER;
		serve(pa, &mad, now);
	}
	return 0;
}
