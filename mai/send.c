/* From a Mai_t to a back end's post, or to the other channels. */
#include <infiniband/umad_types.h>
#include <stdlib.h>
#include <string.h>

#include "ib/attr_opa.h"
#include "mai/state.h"

enum {
	POST_MAX = 32,
	POST_BYTES = 16 << 10,
	/* The kernel takes nothing shorter than a header and an RMPP header. */
	PACKET_MIN = 40,
	/* How often the kernel sends a window of a multi-packet reply again. */
	RMPP_RETRIES = 3,
};

/* One call's MADs, and how far it has got. */
struct sending {
	struct binding channel;
	const Mai_t *mads;
	uint32_t count, sent;
	uint64_t timeout;
	unsigned retries;
	bool requests;
	uint64_t first_sequence;
};

/* Consecutive MADs for one port, in wire form. */
struct post {
	struct hw_mad mads[POST_MAX];
	size_t count, used;
	uint8_t *message; /* for one too long for `bytes`, which ends the list */
	_Alignas(8) uint8_t bytes[POST_BYTES];
};

static int type_of(const Mai_t *mad)
{
	return mad->active & MAI_ACT_TYPE ? mad->type : MAI_TYPE_EXTERNAL;
}

static inline struct binding target_of(const Mai_t *mad, const struct binding *channel)
{
	return (struct binding){
		.hw = channel->hw,
		.dev = mad->active & MAI_ACT_DEV ? mad->dev : channel->dev,
		.port = mad->active & MAI_ACT_PORT ? mad->port : channel->port,
		.qp = mad->active & MAI_ACT_QP ? mad->qp : channel->qp,
	};
}

static bool same_port(const struct binding *a, const struct binding *b)
{
	return a->dev == b->dev && a->port == b->port;
}

static uint32_t packet_room(const Mai_t *mad)
{
	return mad->base.bversion == OPA_VERSION ? STL_MAD_PAYLOAD_SIZE : IB_MAD_PAYLOAD_SIZE;
}

/* How many bytes follow the header, or -1. MAI_ACT_DATA with no size means a full packet. */
static int64_t size_of(const Mai_t *mad)
{
	if (mad->active & MAI_ACT_PAYLOAD)
		return mad->payload && mad->payload_size <= HW_MESSAGE_MAX - MAD_BASEHDR_SIZE ?
			       (int64_t)mad->payload_size :
			       -1;
	if (!(mad->active & (MAI_ACT_DATA | MAI_ACT_DATASIZE)))
		return 0;
	if (!(mad->active & MAI_ACT_DATASIZE) && !mad->datasize)
		return packet_room(mad);
	return (size_t)mad->datasize <= sizeof(mad->data) ? mad->datasize : -1;
}

static inline bool is_valid(const Mai_t *mad, const struct sending *sending)
{
	struct binding target = target_of(mad, &sending->channel);

	if (size_of(mad) < 0 || (unsigned)target.qp > MAI_GSI_QP ||
	    (unsigned)target.dev > MAI_MAX_DEV || (unsigned)target.port > MAI_MAX_PORT)
		return false;
	if (type_of(mad) == MAI_TYPE_INTERNAL)
		return !sending->requests;
	return type_of(mad) == MAI_TYPE_EXTERNAL && mad->active & MAI_ACT_BASE &&
	       !(sending->requests && hw_is_response(mad->base.method));
}

static Status_t send_internal(struct sending *sending)
{
	const Mai_t *mad = &sending->mads[sending->sent];
	struct binding target = target_of(mad, &sending->channel);
	Status_t status = port_lock(&sending->channel);
	Mai_t envelope;

	if (status)
		return status;
	memcpy(&envelope, mad, ENVELOPE_SIZE);
	envelope.intime = port_now(sending->channel.hw);
	port_unlock(sending->channel.hw);
	envelope.dev = target.dev;
	envelope.port = target.port;
	envelope.qp = target.qp;
	dispatch_internal(&envelope, mai_data(mad), size_of(mad));
	sending->sent++;
	return VSTATUS_OK;
}

static int pkey_index_of(const Mai_t *mad, struct port *port)
{
	/* InfiniBand checks no P_Key on QP 0. */
	if (is_smp_class(mad->base.mclass) && port->info.dialect == MAI_DIALECT_INFINIBAND)
		return 0;
	if (mad->active & MAI_ACT_PATH)
		return pkeys_strongest(port, mad->path.pkey_index);
	return pkeys_find(port, mad->active & MAI_ACT_ADDRINFO ? mad->addrInfo.pkey : 0);
}

static Status_t address(struct hw_address *to, const Mai_t *mad, struct port *port)
{
	MaiAddrInfo_t given = { .dlid = LID_PERMISSIVE };
	int pkey_index = pkey_index_of(mad, port);

	if (mad->active & MAI_ACT_ADDRINFO)
		given = mad->addrInfo;
	if (given.dlid == UINT32_MAX)
		given.dlid = LID_PERMISSIVE;
	if (!given.dlid && mad->base.mclass == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		given.dlid = LID_PERMISSIVE;
	if (!given.dlid)
		return VSTATUS_ILLPARM;
	if (pkey_index < 0)
		return VSTATUS_NOT_FOUND;
	*to = (struct hw_address){ .lid = given.dlid, .sl = given.sl, .pkey_index = pkey_index };
	if (!is_smp_class(mad->base.mclass)) {
		to->qp = hw_is_response(mad->base.method) ? given.srcqp : given.destqp;
		to->qp = to->qp ? to->qp : MAI_GSI_QP;
		to->qkey = given.qkey ? given.qkey : UMAD_QKEY;
	}
	if (mad->active & MAI_ACT_PATH)
		to->path_bits = mad->path.path_bits;
	if (mad->active & MAI_ACT_GRH) {
		to->has_grh = true;
		to->grh.gid_index = mad->path.gid_index;
		to->grh.hop_limit = mad->path.hop_limit;
		to->grh.traffic_class = mad->path.traffic_class;
		to->grh.flow_label = mad->path.flow_label;
		memcpy(to->grh.gid, mad->path.gid, sizeof(to->grh.gid));
	}
	return VSTATUS_OK;
}

static uint32_t padded_length(const Mai_t *mad, uint32_t length)
{
	if (mad->base.bversion != OPA_VERSION)
		return IB_MAX_MAD_DATA;
	return length < PACKET_MIN ? PACKET_MIN : (length + 7) & ~7u;
}

/* There is room in `post` for one more packet. */
static Status_t add_to_post(struct post *post, const Mai_t *mad, const struct sending *sending,
			    struct port *port)
{
	struct hw_mad *out = &post->mads[post->count];
	uint32_t size = size_of(mad), length = MAD_BASEHDR_SIZE + size;
	uint8_t *wire = post->bytes + post->used;
	Mad_t header = header_swapped(mad->base);
	bool response = hw_is_response(mad->base.method), rmpp;
	Status_t status = address(&out->address, mad, port);

	if (status)
		return status;
	if (length > STL_MAX_MAD_DATA) {
		wire = post->message = malloc(length);
		if (!wire)
			return VSTATUS_NORESOURCE;
	}
	memcpy(wire, &header, MAD_BASEHDR_SIZE);
	memcpy(wire + MAD_BASEHDR_SIZE, mai_data(mad), size);
	rmpp = hw_is_rmpp(wire, length);
	if (!rmpp && size > packet_room(mad))
		return VSTATUS_ILLPARM;
	out->data = wire;
	out->length = rmpp ? length : padded_length(mad, length);
	memset(wire + length, 0, out->length - length);
	out->timeout = response ? 0 : sending->timeout;
	out->retries = response ? rmpp * RMPP_RETRIES : sending->retries;
	out->status = 0;
	post->used += (out->length + 7) & ~7u;
	post->count++;
	return VSTATUS_OK;
}

static bool joins_post(const struct post *post, const Mai_t *mad, const struct sending *sending,
		       const struct binding *target)
{
	struct binding own = target_of(mad, &sending->channel);

	return post->count < POST_MAX && post->used + STL_MAX_MAD_DATA <= POST_BYTES &&
	       type_of(mad) == MAI_TYPE_EXTERNAL && is_valid(mad, sending) &&
	       same_port(&own, target) &&
	       port_has_class(target->hw, mad->base.mclass, mad->base.cversion);
}

/* Posts as many of the next MADs as go together. */
static Status_t post_some(struct sending *sending, const struct binding *target)
{
	const Mai_t *mad = &sending->mads[sending->sent], *end = sending->mads + sending->count;
	struct hw_port *hw = target->hw->hw;
	Status_t status;
	struct post post;

	post.count = post.used = 0;
	post.message = NULL;
	do
		status = add_to_post(&post, mad, sending, target->hw);
	while (!status && ++mad < end && joins_post(&post, mad, sending, target));
	for (size_t done = 0; done < post.count;) {
		int posted = hw->backend->ops->post(hw, post.mads + done, post.count - done);

		if (posted <= 0) {
			status = posted ? status_from_errno(posted) : VSTATUS_NORESOURCE;
			break;
		}
		done += posted;
		sending->sent += posted;
	}
	free(post.message);
	return status;
}

static Status_t find_port(struct binding *target)
{
	Status_t status = admin_lock();

	if (status)
		return status;
	target->hw = port_find(target->dev, target->port);
	pthread_mutex_unlock(&mai_instance.admin);
	return target->hw ? VSTATUS_OK : VSTATUS_NODEV;
}

static Status_t send_external(struct sending *sending)
{
	const Mai_t *mad = &sending->mads[sending->sent];
	struct binding target = target_of(mad, &sending->channel);
	Status_t status = same_port(&target, &sending->channel) ? VSTATUS_OK : find_port(&target);

	if (!status)
		status = port_lock(&target);
	if (!status && !port_has_class(target.hw, mad->base.mclass, mad->base.cversion)) {
		port_unlock(target.hw);
		port_register_client(&target, mad);
		status = port_lock(&target);
	}
	if (status)
		return status;
	status = port_is_present(target.hw) ? post_some(sending, &target) : VSTATUS_NODEV;
	port_unlock(target.hw);
	return status;
}

/* Everything is counted as sent in advance, so that success takes the channel's lock only once. */
static Status_t begin(IBhandle_t fd, struct sending *sending, Mai_t *requests)
{
	struct channel *channel;
	Status_t status = sending->mads ? channel_lock(fd, &channel) : VSTATUS_ILLPARM;

	if (status)
		return status;
	sending->channel = channel->binding;
	channel->stats.sent += sending->count;
	if (requests)
		sending->first_sequence = atomic_fetch_add(&channel->requests, sending->count);
	pthread_mutex_unlock(&channel->lock);
	for (uint32_t i = 0; requests && i < sending->count; i++)
		requests[i].base.tid = TID_ROUTED |
				       channel_slot(channel) << MAI_REQUEST_SEQUENCE_BITS |
				       ((sending->first_sequence + i) & TID_SEQUENCE_MASK);
	return VSTATUS_OK;
}

static void take_back_unsent(IBhandle_t fd, const struct sending *sending)
{
	struct channel *channel;

	if (channel_lock(fd, &channel))
		return;
	channel->stats.sent -= sending->count - sending->sent;
	channel->stats.send_failures++;
	if (sending->requests && channel->requests == sending->first_sequence + sending->count)
		channel->requests = sending->first_sequence + sending->sent;
	pthread_mutex_unlock(&channel->lock);
}

static Status_t send_all(IBhandle_t fd, struct sending *sending, Mai_t *requests, uint32_t *sent)
{
	Status_t status = begin(fd, sending, requests);
	bool begun = !status;

	while (!status && sending->sent < sending->count) {
		const Mai_t *mad = &sending->mads[sending->sent];

		if (!is_valid(mad, sending))
			status = VSTATUS_ILLPARM;
		else if (type_of(mad) == MAI_TYPE_INTERNAL)
			status = send_internal(sending);
		else
			status = send_external(sending);
	}
	if (status && begun)
		take_back_unsent(fd, sending);
	if (sent)
		*sent = sending->sent;
	return status;
}

Status_t mai_send_batch(IBhandle_t fd, const Mai_t *mads, uint32_t count, uint64_t timeout,
			uint32_t *sent)
{
	struct sending sending = { .mads = mads, .count = count, .timeout = timeout };

	return send_all(fd, &sending, NULL, sent);
}

Status_t mai_request_batch(IBhandle_t fd, Mai_t *mads, uint32_t count, uint64_t timeout,
			   unsigned retries, uint32_t *sent)
{
	struct sending sending = { .mads = timeout ? mads : NULL,
				   .count = count,
				   .timeout = timeout,
				   .retries = retries,
				   .requests = true };

	return send_all(fd, &sending, mads, sent);
}
