#include "hw/sim/server/relay.h"

#include <errno.h>
#include <infiniband/umad_types.h>
#include <unistd.h>

#include "hw/hw.h"
#include "hw/umad/reader.h"

enum { BATCH = 32, HEADER_SIZE = sizeof(struct ib_user_mad) };

void relay_clear(struct relay *relay)
{
	g_queue_clear_full(&relay->outbox, g_free);
	rmpp_clear(&relay->rmpp);
}

int relay_register(struct relay *relay, const struct link_agent *agent)
{
	const struct sim_agent wanted = {
		.class = agent->mgmt_class,
		.class_version = agent->version,
		.oui = agent->oui,
		.methods = { agent->methods[0], agent->methods[1] },
		.rmpp = agent->kernel_rmpp || hw_class_has_rmpp(agent->mgmt_class),
	};
	int number = sim_register(relay->endpoint, &wanted);

	if (number >= 0) {
		relay->raw_agents &= ~(UINT32_C(1) << number);
		relay->raw_agents |= (uint32_t)!agent->kernel_rmpp << number;
	}
	return number;
}

static bool is_raw(const struct relay *relay, unsigned agent)
{
	return agent < SIM_AGENTS_MAX && relay->raw_agents >> agent & 1;
}

static struct sim_message message_from(const struct ib_user_mad *header, const void *mad,
				       size_t length)
{
	struct sim_message message = {
		.agent = header->agent_id,
		.address = { .lid = be16toh(header->addr.lid),
			     .qp = be32toh(header->addr.qpn),
			     .pkey_index = header->addr.pkey_index,
			     .sl = header->addr.sl,
			     .path_bits = header->addr.path_bits,
			     .has_grh = header->addr.grh_present },
		.timeout = MILLISECONDS(header->timeout_ms),
		.retries = header->retries,
		.length = length,
		.mad = mad,
	};

	memcpy(message.address.grh.gid, header->addr.gid, sizeof(message.address.grh.gid));
	return message;
}

static void header_for(struct ib_user_mad *header, const struct sim_message *message)
{
	*header = (struct ib_user_mad){
		.agent_id = message->agent,
		.status = message->status,
		.length = HEADER_SIZE + message->length,
		.addr = { .lid = htobe16(message->address.lid),
			  .qpn = htobe32(message->address.qp),
			  .pkey_index = message->address.pkey_index,
			  .sl = message->address.sl,
			  .path_bits = message->address.path_bits,
			  .grh_present = message->address.has_grh },
	};
	memcpy(header->addr.gid, message->address.grh.gid, sizeof(header->addr.gid));
}

static struct sim_message *resized(const struct sim_message *message, size_t length)
{
	struct sim_message *copy = message_like(message, length);

	memcpy((uint8_t *)copy->mad, message->mad, MIN(length, message->length));
	return copy;
}

/* The program's write() has returned already, so a request that is refused comes back as failed. */
static void send_on(struct relay *relay, const struct sim_message *message)
{
	int code = sim_send(relay->endpoint, message);
	struct sim_message *failure;

	if (!code || !message->timeout || relay->outbox.length >= SIM_QUEUE_MAX ||
	    hw_is_response(message->mad[offsetof(struct umad_hdr, method)]))
		return;
	failure = resized(message, sizeof(struct umad_hdr));
	failure->status = -code;
	g_queue_push_tail(&relay->outbox, failure);
}

static void take(struct relay *relay, const struct ib_user_mad *header, const void *mad,
		 size_t length)
{
	struct sim_message message = message_from(header, mad, length);
	g_autofree struct sim_message *whole = NULL;

	if (length < sizeof(struct umad_hdr))
		return;
	if (!is_raw(relay, message.agent) || !hw_is_rmpp(mad, length)) {
		send_on(relay, &message);
	} else if (relay->outbox.length < SIM_QUEUE_MAX) {
		whole = rmpp_from_program(&relay->rmpp, &message, &relay->outbox);
		if (whole)
			send_on(relay, whole);
	}
}

static void take_frame(struct relay *relay, struct mmsghdr *frame)
{
	const struct ib_user_mad *header = frame->msg_hdr.msg_iov->iov_base;
	int attachment = link_attachment(&frame->msg_hdr);
	char *body = NULL;
	size_t size;

	if (attachment >= 0 && link_load(attachment, SIM_MESSAGE_MAX, &body, &size))
		return;
	if (frame->msg_len >= HEADER_SIZE && body)
		take(relay, header, body, size);
	else if (frame->msg_len >= HEADER_SIZE)
		take(relay, header, header->data, frame->msg_len - HEADER_SIZE);
	free(body);
}

int relay_from_program(struct relay *relay)
{
	struct umad_buffer buffers[BATCH];
	union link_control controls[BATCH];
	struct mmsghdr frames[BATCH];
	struct iovec parts[BATCH];
	bool ended = false;
	int count;

	for (int i = 0; i < BATCH; i++) {
		parts[i] = (struct iovec){ &buffers[i], sizeof(buffers[i]) };
		frames[i].msg_hdr = (struct msghdr){ .msg_iov = &parts[i],
						     .msg_iovlen = 1,
						     .msg_control = &controls[i],
						     .msg_controllen = sizeof(controls[i]) };
	}
	count = recvmmsg(relay->fd, frames, BATCH, MSG_DONTWAIT | MSG_CMSG_CLOEXEC, NULL);
	/* ECONNRESET comes once, ahead of what the program wrote before it left. */
	if (count < 0)
		return errno == EAGAIN || errno == EINTR || errno == ECONNRESET ? 0 : -EPIPE;
	for (int i = 0; i < count; i++) {
		ended |= !frames[i].msg_len;
		take_frame(relay, &frames[i]);
	}
	return ended ? -EPIPE : count;
}

/* Makes it what the kernel would hand to the program. */
static void accept_message(struct relay *relay, struct sim_message *message)
{
	if (!message->status && hw_is_rmpp(message->mad, message->length)) {
		if (is_raw(relay, message->agent)) {
			rmpp_to_program(&relay->rmpp, message, &relay->outbox);
			return;
		}
		rmpp_stamp(message);
	}
	g_queue_push_tail(&relay->outbox, message);
}

/* Returns how many of the first messages went out, or a negative errno. */
static int write_some(struct relay *relay)
{
	struct ib_user_mad headers[BATCH];
	struct mmsghdr frames[BATCH];
	struct iovec parts[BATCH][2];
	int count = 0;

	for (GList *at = relay->outbox.head; at && count < BATCH; at = at->next, count++) {
		const struct sim_message *message = at->data;

		header_for(&headers[count], message);
		if (message->length > LINK_INLINE_MAX && count)
			break;
		if (message->length > LINK_INLINE_MAX)
			return link_send(relay->fd, headers, HEADER_SIZE, message->mad, message->length, MSG_DONTWAIT) ?:
				       1;
		parts[count][0] = (struct iovec){ &headers[count], HEADER_SIZE };
		parts[count][1] = (struct iovec){ (void *)message->mad, message->length };
		frames[count].msg_hdr = (struct msghdr){ .msg_iov = parts[count], .msg_iovlen = 2 };
	}
	count = sendmmsg(relay->fd, frames, count, MSG_DONTWAIT | MSG_NOSIGNAL);
	return count < 0 ? -errno : count;
}

int relay_to_program(struct relay *relay)
{
	int code = 0;

	for (;;) {
		struct sim_message *message;
		int written;

		while (!code && relay->outbox.length < BATCH) {
			code = sim_receive(relay->endpoint, &message);
			if (!code)
				accept_message(relay, message);
		}
		if (code == -ENODEV)
			return code;
		if (g_queue_is_empty(&relay->outbox))
			return 0;
		written = write_some(relay);
		if (written == -EAGAIN)
			return written;
		/* Any other failure loses that message. If the program has left, reading tells. */
		for (int i = 0; i < MAX(written, 1); i++)
			g_free(g_queue_pop_head(&relay->outbox));
	}
}
