/*
 * MADs and faults against a simulated fabric that is up and watched. The first byte picks the
 * dialect. Each step is a kind, a port, a length in words of 8 bytes, and that many words.
 */
#include <glib.h>

#include "ib/pma_opa.h"
#include "tests/support/probe.h"

enum { STEP_HEADER = 3, SMP_HEADER = 6 };

enum step { STEP_GET, STEP_SET, STEP_RAW, STEP_PMA, STEP_FAULT, STEP_COUNT };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char topology[] = "Hca 1 \"a\"\n[1] \"s\"[1]\n\nHca 1 \"b\"\n[1] \"t\"[1]\n\n"
			       "Switch 3 \"s\"\n[1] \"a\"[1]\n[2] \"t\"[2]\n[3] \"t\"[3]\n\n"
			       "Switch 3 \"t\"\n[1] \"b\"[1]\n[2] \"s\"[2]\n[3] \"s\"[3]\n";

static void inject_fault(struct probe *probe, port_id port, const uint8_t *bytes)
{
	port_id other = bytes[1] % probe->fabric->port_count;
	node_id node = probe->fabric->ports[port].node;

	switch (bytes[0] % 6) {
	case 0:
		sim_swap_cables(probe->sim, port, other);
		break;
	case 1:
		sim_reboot(probe->sim, node);
		break;
	case 2:
		sim_degrade(probe->sim, port, (struct link_rate){ bytes[1], bytes[2] });
		break;
	case 3:
		sim_set_noise(probe->sim, node,
			      &(struct sim_noise){ 0.1, 0.5, bytes[1], bytes[2] });
		break;
	case 4:
		sim_join(probe->sim, port, bytes, 0xffff);
		break;
	default:
		g_free(sim_send_packet(probe->sim,
				       &(struct sim_packet){ port,
							     field_get(bytes, FIELD(1, 0, 16)),
							     0x7fff, bytes[3], .bytes = bytes[4] })
			       .receivers);
	}
}

/* `frames` holds a directed SMP for each port, made while all could be reached. */
static void take_step(struct probe *probe, uint8_t (*frames)[PROBE_MAD_SIZE], enum step step,
		      port_id port, const uint8_t *bytes, size_t size)
{
	const struct smp_format *format = smp_format(sim_dialect(probe->sim));
	size_t offset = PROBE_HEADER_SIZE + format->directed_data;
	size_t room = format->directed_room;
	uint8_t mad[PROBE_MAD_SIZE];

	if (step == STEP_FAULT) {
		inject_fault(probe, port, bytes);
		return;
	}
	if (step == STEP_RAW) {
		probe_exchange(probe, memcpy(mad, bytes, size), size, probe_lid(port));
		return;
	}
	memcpy(mad, frames[port], sizeof(mad));
	if (step == STEP_PMA) {
		probe_header(probe, mad, UMAD_CLASS_PERF_MGMT, 1 + bytes[0] / 128, 0, 0);
		offset = OPA_PMA_DATA_OFFSET;
	} else if (step == STEP_SET) {
		mad[offsetof(struct umad_hdr, method)] = UMAD_METHOD_SET;
	}
	mad[offsetof(struct umad_hdr, attr_id) + 1] = bytes[1];
	memcpy(mad + offsetof(struct umad_hdr, attr_mod), bytes + 2, 4);
	size = MIN(size - MIN(size, SMP_HEADER), room);
	memcpy(mad + offset, bytes + SMP_HEADER, size);
	probe_exchange(probe, mad, format->fixed_size ? 256 : offset + size, probe_lid(port));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	struct probe *probe =
		probe_new(topology, (struct sim_options){ .dialect = data[0] % DIALECT_COUNT });
	unsigned ports = probe->fabric->port_count;
	g_autofree void *memory = g_malloc_n(ports, PROBE_MAD_SIZE);
	uint8_t(*frames)[PROBE_MAD_SIZE] = memory;

	for (port_id port = 0; port < ports; port++)
		probe_frame(probe, frames[port], port, UMAD_METHOD_GET, 0, 0, 0);
	if (data[0] & 2)
		probe_bring_up(probe);
	sim_watch(probe->sim, data[0] & 4);
	for (size_t at = 1; at + STEP_HEADER <= size;) {
		size_t length = MIN(8U * data[at + 2], size - at - STEP_HEADER);
		uint8_t bytes[PROBE_MAD_SIZE] = { 0 };

		memcpy(bytes, data + at + STEP_HEADER, length);
		take_step(probe, frames, data[at] % STEP_COUNT, data[at + 1] % ports, bytes,
			  length);
		at += STEP_HEADER + length;
	}
	sim_advance(probe->sim, SECONDS(2));
	shared_release(sim_routes(probe->sim));
	probe_free(probe);
	return 0;
}
