/* Which channels get a MAD that has arrived, from the wire or from another channel. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>
#include <string.h>

#include "mai/state.h"

enum {
	ARRIVAL_FIELDS = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_DATA | MAI_ACT_DEV | MAI_ACT_PORT |
			 MAI_ACT_QP | MAI_ACT_TSTAMP | MAI_ACT_DATASIZE
};

/* The channel that sent, with mai_request(), what this MAD answers. */
static struct channel *requester_of(const Mai_t *mad)
{
	uint32_t tid = mad->base.tid;
	struct channel *channel;
	bool asked;

	if (!(tid & TID_ROUTED) ||
	    hw_is_response(mad->base.method) == (mad->type == MAI_TYPE_ERROR))
		return NULL;
	channel = &mai_instance.channels[(tid & ~TID_ROUTED) >> MAI_REQUEST_SEQUENCE_BITS];
	if (!channel->handle)
		return NULL;
	/* An answer to the slot's last owner is nobody's. */
	asked = ((channel->requests - 1 - tid) & TID_SEQUENCE_MASK) <
		channel->requests - channel->first_request;
	return asked ? channel : NULL;
}

/* Of several absorbing filters, the newest has taken over from the others. */
static struct channel *absorber_among(const struct filter *filter)
{
	const struct filter *newest = NULL;

	for (; filter; filter = filter->next)
		if (filter->spec.flags & VFILTER_ABSORB &&
		    (!newest || filter->spec.handle > newest->spec.handle))
			newest = filter;
	return newest ? newest->channel : NULL;
}

static wake_set offer_once(struct channel *channel, const Mai_t *envelope, const void *data)
{
	if (channel->served == mai_instance.serial)
		return 0;
	channel->served = mai_instance.serial;
	return channel_offer(channel, envelope, data);
}

static wake_set dispatch(Mai_t *envelope, const void *data, struct channel *requester)
{
	struct filter *filter = filters_matching(envelope, data), *next;
	struct channel *absorber = absorber_among(filter);
	wake_set sleepers = 0;

	mai_instance.serial++;
	if (requester && !absorber)
		sleepers = offer_once(requester, envelope, data);
	for (; filter; filter = next) {
		next = filter->next;
		if (absorber && filter->channel != absorber)
			continue;
		sleepers |= offer_once(filter->channel, envelope, data);
		if (filter->spec.flags & VFILTER_ONCE)
			filter_release(filter);
	}
	return sleepers;
}

static void set_size(Mai_t *envelope, const void *data, uint32_t size)
{
	bool is_long = size > sizeof(envelope->data);

	envelope->active &= ~MAI_ACT_PAYLOAD;
	envelope->active |= ARRIVAL_FIELDS | (is_long ? MAI_ACT_PAYLOAD : 0);
	envelope->datasize = is_long ? sizeof(envelope->data) : size;
	envelope->payload = is_long ? data : NULL;
	envelope->payload_size = is_long ? size : 0;
}

static Mad_t header_from_wire(const void *data)
{
	Mad_t header;

	memcpy(&header, data, sizeof(header));
	return header_swapped(header);
}

static void describe(Mai_t *mad, const struct port *port, const struct hw_mad *arrival)
{
	const struct hw_address *from = &arrival->address;

	mad->active = MAI_ACT_ADDRINFO | MAI_ACT_PATH | (from->has_grh ? MAI_ACT_GRH : 0);
	mad->type = arrival->status ? MAI_TYPE_ERROR : MAI_TYPE_EXTERNAL;
	mad->base = header_from_wire(arrival->data);
	mad->qp = is_smp_class(mad->base.mclass) ? MAI_SMI_QP : MAI_GSI_QP;
	mad->addrInfo = (MaiAddrInfo_t){
		.slid = from->lid,
		.dlid = from->lid,
		.sl = from->sl,
		.pkey = pkeys_cached(port, from->pkey_index),
		.srcqp = from->qp,
		.destqp = arrival->status ? from->qp : (uint32_t)mad->qp,
		.qkey = from->qkey,
	};
	mad->path = (MaiPath_t){ .pkey_index = from->pkey_index, .path_bits = from->path_bits };
	if (from->has_grh) {
		mad->path.gid_index = from->grh.gid_index;
		mad->path.hop_limit = from->grh.hop_limit;
		mad->path.traffic_class = from->grh.traffic_class;
		mad->path.flow_label = from->grh.flow_label;
		memcpy(mad->path.gid, from->grh.gid, sizeof(mad->path.gid));
	}
}

/* An answer from our own port, or the lack of one: a Set may have changed its table. */
static bool concerns_own_pkeys(const Mad_t *header)
{
	return header->mclass == UMAD_CLASS_SUBN_DIRECTED_ROUTE && !header->hopCount &&
	       header->aid == UMAD_SM_ATTR_PKEY_TABLE;
}

void dispatch_arrivals(void *port, const struct hw_mad *mads, size_t count)
{
	const struct port *from = port;
	wake_set sleepers = 0;
	Mai_t envelope;

	envelope.dev = from->info.dev;
	envelope.port = from->info.port;
	envelope.intime = port_now(from);
	pthread_mutex_lock(&mai_instance.dispatch);
	for (const struct hw_mad *mad = mads; mad < mads + count; mad++) {
		const uint8_t *data = (const uint8_t *)mad->data + MAD_BASEHDR_SIZE;

		if (mad->length < MAD_BASEHDR_SIZE)
			continue;
		describe(&envelope, from, mad);
		if (concerns_own_pkeys(&envelope.base))
			pkeys_forget(port);
		set_size(&envelope, data, mad->length - MAD_BASEHDR_SIZE);
		sleepers |= dispatch(&envelope, data, requester_of(&envelope));
	}
	pthread_mutex_unlock(&mai_instance.dispatch);
	wake_sleepers(sleepers);
}

void dispatch_internal(Mai_t *envelope, const void *data, uint32_t size)
{
	wake_set sleepers;

	set_size(envelope, data, size);
	pthread_mutex_lock(&mai_instance.dispatch);
	sleepers = dispatch(envelope, data, NULL);
	pthread_mutex_unlock(&mai_instance.dispatch);
	wake_sleepers(sleepers);
}
