#include <errno.h>
#include <glib.h>
#include <infiniband/umad_sa.h>
#include <pthread.h>

#include "hw/sim/backend.h"
#include "ib/attr_ib.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

static struct probe *tree(enum sim_clock clock)
{
	return probe_new("fattree2:4", (struct sim_options){ .clock = clock, .seed = 7 });
}

static void send_gets(struct probe *probe, port_id to, unsigned count, unsigned retries)
{
	uint8_t mad[PROBE_MAD_SIZE];

	while (count--) {
		size_t length =
			probe_frame(probe, mad, to, UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, 0);

		ck_assert_int_eq(sim_send(probe->endpoint,
					  &(struct sim_message){ .timeout = MILLISECONDS(10),
								 .retries = retries,
								 .length = length,
								 .mad = mad }),
				 0);
	}
}

struct tally {
	unsigned answered, timed_out, reordered;
};

static struct tally receive_all(struct probe *probe)
{
	struct tally tally = { 0 };
	uint32_t last = 0;

	for (struct sim_message *message; !sim_receive(probe->endpoint, &message);
	     g_free(message)) {
		uint32_t tid = field_get(message->mad, FIELD(12, 0, 32));

		ck_assert_int_eq(message->length, message->status ? 24 : 256);
		++*(message->status == ETIMEDOUT ? &tally.timed_out : &tally.answered);
		tally.reordered += tid < last;
		last = tid;
	}
	return tally;
}

START_TEST(requests_are_resent_and_time_out)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	port_id spine = probe_port(probe, "spine0", 0);
	uint8_t mad[PROBE_MAD_SIZE];
	struct sim_message message = { .length = 256, .mad = mad };

	sim_set_noise(probe->sim, NO_NODE, &(struct sim_noise){ .loss = 1 });
	send_gets(probe, spine, 1, 2);
	probe->tid--;
	probe_frame(probe, mad, spine, UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, 0);
	ck_assert_int_eq(sim_send(probe->endpoint, &message), -EINVAL);
	sim_advance(probe->sim, MILLISECONDS(29));
	ck_assert_int_eq(receive_all(probe).timed_out, 0);
	sim_advance(probe->sim, MILLISECONDS(1));
	ck_assert_int_eq(receive_all(probe).timed_out, 1);
	ck_assert_int_eq(probe_stats(probe).lost, 3);

	sim_set_noise(probe->sim, NO_NODE, &(struct sim_noise){ 0 });
	ck_assert_int_eq(sim_send(probe->endpoint, &message), 0);
	ck_assert_int_eq(receive_all(probe).answered, 0); /* it had no timeout */
	message.length = 35;
	ck_assert_int_eq(sim_send(probe->endpoint, &message), -EINVAL);
	message.length = 257;
	ck_assert_int_eq(sim_send(probe->endpoint, &message), -EINVAL);
	message.length = 256;
	((struct umad_smp *)(void *)mad)->initial_path[1] = 2;
	ck_assert_int_eq(sim_send(probe->endpoint, &message), -EINVAL);
	probe_free(probe);
}
END_TEST

START_TEST(noise_delays_reorders_and_duplicates)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	port_id spine = probe_port(probe, "spine0", 0);
	node_id id = probe->fabric->ports[spine].node;

	sim_set_noise(probe->sim, id, &(struct sim_noise){ .delay = 100, .jitter = 1000 });
	send_gets(probe, spine, SIM_SMP_BUFFER, 0);
	send_gets(probe, probe_port(probe, "spine1", 0), 1, 0);
	ck_assert_int_eq(receive_all(probe).answered, 1);
	sim_advance(probe->sim, SECONDS(1));
	ck_assert_int_gt(receive_all(probe).reordered, 0);

	sim_set_noise(probe->sim, id, &(struct sim_noise){ .delay = 100 });
	send_gets(probe, spine, SIM_SMP_BUFFER + 3, 0);
	sim_advance(probe->sim, SECONDS(1));
	ck_assert_int_eq(receive_all(probe).timed_out, 3);
	ck_assert_int_eq(probe_stats(probe).refused_for[SIM_REFUSED_OVERFLOW], 3);

	sim_reset_stats(probe->sim);
	sim_set_noise(probe->sim, id, &(struct sim_noise){ .duplication = 1 });
	send_gets(probe, spine, 1, 0);
	ck_assert_int_eq(receive_all(probe).answered, 1);
	ck_assert_int_eq(probe_stats(probe).smps, 2);

	sim_set_noise(probe->sim, id, &(struct sim_noise){ .delay = SECONDS(1) });
	send_gets(probe, spine, 1, 0);
	sim_advance(probe->sim, MILLISECONDS(1500));
	ck_assert_int_eq(receive_all(probe).timed_out, 1);
	probe_free(probe);
}
END_TEST

START_TEST(a_late_reply_needs_a_request_that_waits)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	port_id spine = probe_port(probe, "spine0", 0);

	sim_set_service(probe->sim, NO_NODE, (struct sim_service){ .time = MILLISECONDS(15) });
	for (unsigned resends = 0; resends <= 1; resends++) {
		send_gets(probe, spine, 1, 0);
		sim_advance(probe->sim, MILLISECONDS(12));
		ck_assert_int_eq(receive_all(probe).timed_out, 1);
		probe->tid -= resends;
		send_gets(probe, spine, resends, 0);
		sim_advance(probe->sim, SECONDS(1));
		ck_assert_int_eq(receive_all(probe).answered, resends);
	}
	probe_free(probe);
}
END_TEST

START_TEST(a_reply_must_come_back_as_its_request_went)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	port_id host = probe_host(probe, 7);
	struct sim_endpoint *peer = sim_attach(probe->sim, host, NULL, NULL);
	struct sim_agent sa = { UMAD_CLASS_SUBN_ADM, 1, .methods = { 1 << UMAD_METHOD_GET } };
	uint8_t mad[PROBE_MAD_SIZE];
	struct sim_message sent = { .address = { .lid = probe_lid(host) },
				    .timeout = SECONDS(1),
				    .length = 256,
				    .mad = mad },
			   *request;

	probe_bring_up(probe);
	ck_assert_int_eq(sim_register(peer, &sa), 0);
	probe_header(probe, mad, UMAD_CLASS_SUBN_ADM, UMAD_METHOD_GET, 1, 0);
	ck_assert_int_eq(sim_send(probe->endpoint, &sent), 0);
	ck_assert_int_eq(sim_receive(peer, &request), 0);
	memcpy(mad, request->mad, 256);
	((struct umad_hdr *)(void *)mad)->method = UMAD_METHOD_GET_RESP;
	sent.address = request->address;
	for (unsigned fits = 0; fits <= 1; fits++) {
		sent.address.has_grh = !fits;
		ck_assert_int_eq(sim_send(peer, &sent), 0);
		ck_assert_int_eq(receive_all(probe).answered, fits);
	}
	g_free(request);
	sim_detach(peer);
	probe_free(probe);
}
END_TEST

START_TEST(a_slow_device_serves_one_at_a_time_from_a_bounded_queue)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	port_id spine = probe_port(probe, "spine0", 0);
	node_id id = probe->fabric->ports[spine].node;

	sim_set_service(probe->sim, id, (struct sim_service){ MILLISECONDS(2), 3 });
	send_gets(probe, spine, 5, 0);
	ck_assert_int_eq(probe_stats(probe).refused_for[SIM_REFUSED_OVERFLOW], 2);
	for (unsigned served = 0; served < 2; served++) {
		sim_advance(probe->sim, MILLISECONDS(2));
		ck_assert_int_eq(receive_all(probe).answered, 1);
	}
	sim_reboot(probe->sim, id);
	sim_advance(probe->sim, SECONDS(1));
	ck_assert_int_eq(receive_all(probe).timed_out, 3);
	send_gets(probe, spine, 1, 0);
	ck_assert_int_eq(receive_all(probe).answered, 0);
	probe_free(probe);
}
END_TEST

START_TEST(managers_talk_by_mixed_routes_and_whole_messages)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	port_id host = probe_host(probe, 7), leaf = probe_port(probe, "leaf3", 0);
	struct sim_endpoint *peer = sim_attach(probe->sim, host, NULL, NULL);
	struct sim_agent sa = { UMAD_CLASS_SUBN_ADM, 1, .methods = { 1 << UMAD_METHOD_GET }, true };
	g_autofree uint8_t *mad = g_malloc0(5000);
	struct umad_smp *smp = (void *)mad;
	struct sim_message *message;

	probe_bring_up(probe);
	ck_assert_int_eq(probe_get(probe, host, UMAD_SM_ATTR_SM_INFO, 0), 0x0c);
	probe_header(probe, mad, UMAD_CLASS_SUBN_DIRECTED_ROUTE, UMAD_METHOD_GET,
		     UMAD_SM_ATTR_NODE_DESC, 0);
	smp->dr_slid = htobe16(probe_lid(probe->port));
	smp->dr_dlid = LID_PERMISSIVE;
	smp->hop_cnt = 1;
	smp->initial_path[1] = 2;
	ck_assert_int_eq(probe_exchange(probe, mad, 256, probe_lid(leaf)), 256);
	ck_assert_contains((char *)smp->data, "node00007");

	ck_assert_int_eq(sim_register(peer, &sa), 0);
	ck_assert_int_eq(sim_register(peer, &sa), -EINVAL);
	probe_header(probe, mad, UMAD_CLASS_SUBN_ADM, UMAD_METHOD_GET, 0, 0);
	sim_send(probe->endpoint,
		 &(struct sim_message){
			 .address.lid = probe_lid(host), .timeout = 1, .length = 56, .mad = mad });
	ck_assert_int_eq(sim_receive(peer, &message), 0);
	ck_assert(message->address.lid == probe_lid(probe->port) && message->address.qp == 1);
	memcpy(mad, message->mad, 24);
	smp->method = UMAD_METHOD_GET_RESP;
	((struct umad_rmpp_packet *)(void *)mad)->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	message->mad = mad;
	message->length = 5000;
	ck_assert_int_eq(sim_send(peer, message), 0);
	g_free(message);
	ck_assert_int_eq(sim_receive(probe->endpoint, &message), 0);
	ck_assert_int_eq(message->length, 5000);
	g_free(message);
	ck_assert_int_eq(sim_unregister(peer, 0), 0);
	ck_assert_int_eq(sim_unregister(peer, 0), -EINVAL);
	sim_detach(peer);
	probe_free(probe);
}
END_TEST

struct arrivals {
	unsigned mads, removals;
};

static void count_mads(void *context, const struct hw_mad *mads G_GNUC_UNUSED, size_t count)
{
	((struct arrivals *)context)->mads += count;
}

static void count_removal(void *context)
{
	((struct arrivals *)context)->removals++;
}

START_TEST(the_back_end_bursts_and_is_unplugged)
{
	struct probe *probe = tree(SIM_CLOCK_VIRTUAL);
	struct hw_backend *backend = sim_backend_new(probe->sim, 0);
	const struct hw_ops *ops = backend->ops;
	struct arrivals arrivals = { 0 };
	struct hw_sink sink = { count_mads, NULL, count_removal, &arrivals };
	struct hw_class class = { UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, .access = HW_ACCESS_GET };
	uint8_t smps[SIM_SMP_BUFFER + 1][PROBE_MAD_SIZE];
	struct hw_mad mads[G_N_ELEMENTS(smps)];
	struct hw_port *port, *other;
	struct hw_port_info info;
	uint16_t pkey;

	for (unsigned i = 0; i < G_N_ELEMENTS(smps); i++)
		mads[i] =
			(struct hw_mad){ smps[i],
					 probe_frame(probe, smps[i], probe_host(probe, 1),
						     UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, 0),
					 .timeout = 1000 };
	ck_assert_int_eq(ops->list(backend, &info, 1, NULL), 1);
	ck_assert_int_eq(ops->open(backend, &info, &sink, &port, NULL), 0);
	ck_assert_int_eq(ops->open(backend, &info, &sink, &other, NULL), 0);
	ck_assert_int_eq(ops->post(port, mads, 1), -EINVAL);
	ck_assert(!ops->register_class(port, &class, NULL) && !ops->hold_sm(port, NULL));
	ck_assert_int_eq(ops->register_class(other, &class, NULL), -EBUSY);
	ck_assert_int_eq(ops->hold_sm(other, NULL), -EBUSY);
	ops->close(other);
	ck_assert(probe_field(probe, probe->port, IB_PORT_CAPABILITIES) & IB_CAP_IS_SM);
	ck_assert(ops->read_pkeys(port, &pkey, 1) == 1 && pkey == 0xffff);
	ck_assert_int_eq(ops->post(port, mads, G_N_ELEMENTS(mads)), G_N_ELEMENTS(mads));
	ck_assert_int_eq(arrivals.mads, SIM_SMP_BUFFER);

	sim_unplug(probe->sim, 0, true);
	ck_assert_int_eq(arrivals.removals, 1);
	ck_assert_int_eq(ops->list(backend, &info, 1, NULL), -ENODEV);
	ck_assert_int_eq(ops->open(backend, &info, &sink, &other, NULL), -ENODEV);
	sim_unplug(probe->sim, 0, false);
	ck_assert_int_eq(ops->list(backend, &info, 1, NULL), 1);
	ck_assert(info.link_up && !(info.capabilities & HW_CAP_IS_SM));
	ck_assert_int_eq(ops->post(port, mads, 1), -ENODEV);
	ck_assert_uint_eq(ops->now(backend), sim_now(probe->sim));
	ops->close(port);
	sim_backend_free(backend);
	probe_free(probe);
}
END_TEST

static void *make_trouble(void *context)
{
	struct probe *probe = context;

	for (unsigned i = 0; i < 200; i++)
		sim_reboot(probe->sim, 7);
	return NULL;
}

START_TEST(a_real_clock_runs_by_itself)
{
	struct probe *probe = tree(SIM_CLOCK_REAL);
	struct sim_message *message;
	pthread_t thread;

	sim_set_noise(probe->sim, NO_NODE, &(struct sim_noise){ .loss = 0.2, .jitter = 500 });
	pthread_create(&thread, NULL, make_trouble, probe);
	send_gets(probe, probe_port(probe, "spine0", 0), 40, 1);
	for (unsigned i = 0; i < 40; i++) {
		while (sim_receive(probe->endpoint, &message))
			g_usleep(100);
		g_free(message);
	}
	g_usleep(1000);
	ck_assert_int_eq(sim_receive(probe->endpoint, &message), -ETIMEDOUT);
	pthread_join(thread, NULL);
	probe_free(probe);
}
END_TEST

SUITE("simulated kernel", requests_are_resent_and_time_out, noise_delays_reorders_and_duplicates,
      a_late_reply_needs_a_request_that_waits, a_reply_must_come_back_as_its_request_went,
      a_slow_device_serves_one_at_a_time_from_a_bounded_queue,
      managers_talk_by_mixed_routes_and_whole_messages, the_back_end_bursts_and_is_unplugged,
      a_real_clock_runs_by_itself)
