/* probe: a simulated fabric, and single SMPs sent to it by hand from its first host. */
#pragma once

#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "hw/sim/endpoint.h"
#include "ib/attr.h"
#include "ib/smp.h"

enum { PROBE_TIMEOUT = 1000, PROBE_MAD_SIZE = 2048, PROBE_HEADER_SIZE = 24 };

struct probe {
	struct sim *sim;
	struct fabric *fabric; /* as it was loaded */
	const struct attr_layout *layout;
	struct sim_endpoint *endpoint;
	port_id port;
	/* What the next SMP carries. The reply's attribute replaces `data`. */
	uint64_t m_key;
	uint16_t pkey_index;
	uint8_t data[PROBE_MAD_SIZE];
	size_t length; /* of the last reply's attribute */
	uint32_t tid;
};

struct probe *probe_new(const char *topology, struct sim_options options);
void probe_free(struct probe *probe);
/* Port `number` of the node with that description. */
port_id probe_port(const struct probe *probe, const char *name, unsigned number);
/* Port 1 of the generators' host number `index`. */
port_id probe_host(const struct probe *probe, unsigned index);
/* The LID that probe_bring_up() gives an end port. */
lid_t probe_lid(port_id port);

/* Writes a MAD's header, and zeros after it. */
void probe_header(struct probe *probe, uint8_t *mad, uint8_t class, uint8_t method,
		  uint16_t attribute, uint32_t modifier);
/* Frames a directed SMP to the device of `port`, with `size` bytes of `data`. Returns its length.
 */
size_t probe_frame(struct probe *probe, uint8_t *mad, port_id port, uint8_t method,
		   uint16_t attribute, uint32_t modifier, size_t size);
/* Sends a MAD from agent 0, and overwrites it with the reply. Returns its length or an errno. */
int probe_exchange(struct probe *probe, uint8_t *mad, size_t length, lid_t lid);

/* These return the reply's status, or -ETIMEDOUT. */
int probe_get(struct probe *probe, port_id port, uint16_t attribute, uint32_t modifier);
int probe_set(struct probe *probe, port_id port, uint16_t attribute, uint32_t modifier,
	      size_t size);
/* A Get(PortInfo) that leaves `data` ready to be changed and written. */
int probe_read_port(struct probe *probe, port_id port);
int probe_write_port(struct probe *probe, port_id port);
/* Both, with one field changed between. */
int probe_change(struct probe *probe, port_id port, uint32_t field, uint64_t value);
/* Changes one entry of a forwarding table, or the P_Key at an index. */
int probe_route(struct probe *probe, port_id port, lid_t lid, unsigned out);
int probe_pkey(struct probe *probe, port_id port, unsigned index, uint16_t pkey);
/* Sets the ports, below 16, by which the first group leaves a switch. */
int probe_group(struct probe *probe, port_id port, uint16_t mask);

/* LIDs, shortest routes and one lane, with the probe as the SM, and then every port Active. */
void probe_configure(struct probe *probe);
void probe_bring_up(struct probe *probe);

/* A field of what the device holds. */
uint64_t probe_field(struct probe *probe, port_id port, uint32_t field);
/* Sends a small data packet. Returns why it was dropped, or "" if exactly `to` got it. */
const char *probe_packet(struct probe *probe, port_id from, port_id to, uint16_t pkey, uint8_t sl);
struct sim_stats probe_stats(const struct probe *probe);

/* The call fails with `status`, and counts one refusal for that reason. */
#define ck_assert_refused(probe, call, status, reason)                                             \
	do {                                                                                       \
		uint64_t before = probe_stats(probe).refused_for[reason];                          \
		ck_assert_int_eq(call, status);                                                    \
		ck_assert_msg(probe_stats(probe).refused_for[reason] == before + 1, "%s",          \
			      probe_stats(probe).last_refusal);                                    \
	} while (0)
