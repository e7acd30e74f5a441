#include "sm/pm/pa/pa.h"

#include <errno.h>
#include <infiniband/umad_sa.h>

#include "sm/core/transfers.h"
#include "sm/pm/pa/query.h"
#include "sm/pm/pa/recall.h"

enum { REQUESTS_PER_STEP = 8, WAITING_MAX = 32 };

struct pa {
	IBhandle_t channel;
	struct transfers *transfers;
	struct pa_state state;
	struct task *task;
	struct recorder *recorder;
	GQueue waiting; /* of Mai_t */
	/* One image is recalled at a time. From `latest` being set until `done`, these are
	 * another's. */
	struct wish wish;
	const struct readings *latest;
	struct image recalled;
	atomic_bool done;
};

struct pa *pa_new(struct task *task, struct subnet *subnet, struct recorder *recorder,
		  struct error *err)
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
	pa->task = task;
	pa->recorder = recorder;
	pa->transfers = transfers_new(channel);
	pa->state.subnet = subnet;
	return pa;
}

void pa_free(struct pa *pa)
{
	pa_state_clear(&pa->state);
	g_queue_clear_full(&pa->waiting, g_free);
	shared_release(pa->latest);
	shared_release(pa->recalled.readings);
	shared_release(pa->recalled.before);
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

static void recall(void *context, struct archive *archive)
{
	struct pa *pa = context;

	pa->recalled = recall_image(archive, pa->wish, pa->latest);
}

static void end_recall(void *context, int status)
{
	struct pa *pa = context;

	if (status) {
		shared_release(pa->recalled.readings);
		shared_release(pa->recalled.before);
		pa->recalled = (struct image){ 0 };
	}
	pa->done = true;
	task_wake(pa->task);
}

/* A request that finds no room is dropped, and its client asks again. */
static void await_history(struct pa *pa, const Mai_t *request)
{
	if (pa->waiting.length < WAITING_MAX && !(request->active & MAI_ACT_PAYLOAD))
		g_queue_push_tail(&pa->waiting, g_memdup2(request, sizeof(*request)));
	if (pa->latest)
		return;
	pa->wish = pa->state.images.wish;
	pa->latest = shared_hold(pa->state.images.kept[0].readings);
	recorder_ask(pa->recorder, recall, end_recall, pa);
}

static void serve(struct pa *pa, Mai_t *mad, uint64_t now)
{
	g_autoptr(GByteArray) reply = NULL;
	bool table = mad->base.method == UMAD_SA_METHOD_GET_TABLE;
	Mad_t header = mad->base;

	if (mad->base.method & UMAD_METHOD_RESP_MASK || pa->state.subnet->role != SM_MASTER ||
	    mad->addrInfo.pkey != (PKEY_DEFAULT | PKEY_FULL) ||
	    (table && !transfers_have_room(pa->transfers, mad->addrInfo.slid, now)))
		return;
	reply = pa_answer(&pa->state, &header, mai_data(mad), mai_data_size(mad), now);
	if (pa->state.images.wish.time && recorder_keeps_history(pa->recorder)) {
		await_history(pa, mad);
		return;
	}
	mad->base = header;
	mad->active |= MAI_ACT_PAYLOAD;
	mad->payload = reply->data;
	mad->payload_size = reply->len;
	/* A client whose reply is lost asks again, and MAI counts the failure. */
	if (table && !mad->base.status)
		transfers_send(pa->transfers, mad->addrInfo.slid, mad, now);
	else
		mai_send(pa->channel, mad);
}

static void serve_waiting(struct pa *pa, uint64_t now)
{
	images_recall(&pa->state.images, pa->wish, pa->recalled, now);
	pa->recalled = (struct image){ 0 };
	shared_release(g_steal_pointer(&pa->latest));
	for (unsigned count = pa->waiting.length; count--;) {
		g_autofree Mai_t *mad = g_queue_pop_head(&pa->waiting);

		serve(pa, mad, now);
	}
}

uint64_t pa_step(struct pa *pa, uint64_t now)
{
	Mai_t mad;

	if (atomic_exchange(&pa->done, false))
		serve_waiting(pa, now);
	for (unsigned i = 0; i < REQUESTS_PER_STEP; i++) {
		if (mai_recv(pa->channel, &mad, MAI_RECV_NOWAIT) != VSTATUS_OK)
			return NEVER;
		serve(pa, &mad, now);
	}
	return 0;
}
