#include <errno.h>
#include <glib.h>
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>
#include <jansson.h>
#include <unistd.h>

#include "hw/sim/server/control.h"
#include "tests/support/served.h"
#include "tests/support/suite.h"

struct smp_frame {
	uint8_t header[sizeof(struct ib_user_mad)];
	struct umad_smp smp;
};

/* Words are separated by spaces. The reply is to free(). */
static int try_command(const struct served *served, const char *line, char **reply)
{
	g_autofree char *words = g_strdelimit(g_strdup(line), " ", '\0');
	int fd = link_connect(served->socket);
	int code = link_call(fd, (struct link_call){ .verb = LINK_CONTROL }, words,
			     strlen(line) + 1, reply);

	close(fd);
	return code;
}

static void expect(const struct served *served, const char *line, int code, const char *part)
{
	g_autofree char *reply = NULL;

	ck_assert_msg(try_command(served, line, &reply) == code, "%s: %s", line, reply);
	ck_assert_msg(strstr(reply, part), "%s gave %.500s, without %s", line, reply, part);
}

static void command(const struct served *served, const char *line)
{
	expect(served, line, 0, "null");
}

static int open_smi(const struct served *served, uint64_t *token)
{
	struct link_call call = { .verb = LINK_REGISTER,
				  .agent = { .mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
					     .version = 1 } };
	int fd;

	call.token = served_call(served, (struct link_call){ .verb = LINK_UMAD }, &fd);
	ck_assert_int_eq(served_call(served, call, NULL), 0);
	if (token)
		*token = call.token;
	return fd;
}

static void ask_name(int fd, uint32_t tid, uint8_t port)
{
	const struct ib_user_mad header = { .timeout_ms = 100, .addr.lid = LID_PERMISSIVE };
	const struct umad_smp smp = { 1,
				      UMAD_CLASS_SUBN_DIRECTED_ROUTE,
				      1,
				      UMAD_METHOD_GET,
				      .hop_cnt = 1,
				      .tid = htobe64(tid),
				      .attr_id = htobe16(UMAD_SM_ATTR_NODE_DESC),
				      .dr_slid = LID_PERMISSIVE,
				      .dr_dlid = LID_PERMISSIVE,
				      .initial_path[1] = port };

	ck_assert(!link_send(fd, &header, sizeof(header), &smp, sizeof(smp), 0));
}

/* The switch's name, or the text of the errno with which the request came back. */
static const char *answer(int fd, uint32_t tid, struct smp_frame *frame)
{
	struct ib_user_mad header;

	ck_assert(recv(fd, frame, sizeof(*frame), 0) > 0);
	ck_assert_uint_eq((uint32_t)be64toh(frame->smp.tid), tid);
	memcpy(&header, frame->header, sizeof(header));
	return header.status ? g_strerror(header.status) : (char *)frame->smp.data;
}

static void expect_name(int fd, uint32_t tid, const char *name)
{
	struct smp_frame frame;

	ask_name(fd, tid, 1);
	ck_assert_str_eq(answer(fd, tid, &frame), name);
}

START_TEST(a_program_that_does_not_read_holds_nobody_up_and_loses_nothing)
{
	enum { COUNT = 3000 };
	struct served *served = served_new(DIALECT_INFINIBAND);
	int slow = open_smi(served, NULL), other = open_smi(served, NULL);
	struct smp_frame frame;

	for (unsigned tid = 0; tid < COUNT; tid++)
		ask_name(slow, tid, 1);
	expect_name(other, 1, "middle");
	for (unsigned tid = 0; tid < COUNT; tid++)
		ck_assert_str_eq(answer(slow, tid, &frame), "middle");
	served_free(served);
	ck_assert_int_eq(recv(slow, &frame, sizeof(frame), 0), 0);
}
END_TEST

START_TEST(faults_reach_a_programs_mads)
{
	const char *lost = g_strerror(ETIMEDOUT);
	struct served *served = served_new(DIALECT_INFINIBAND);
	struct link_call unregister = { .verb = LINK_UNREGISTER };
	int fd = open_smi(served, &unregister.token);
	const char *const pairs[][2] = {
		{ "cut left", "restore middle:1" },
		{ "silence middle", "silence middle off" },
		{ "power middle off", "power middle on" },
		{ "drop all 100%", "drop all 0" },
		{ "drop middle 1", "drop middle 0" },
		{ "delay middle 3600000 1", "delay middle 0" },
	};
	struct smp_frame frame;
	uint32_t tid = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
		command(served, pairs[i][0]);
		command(served, "duplicate middle 0");
		expect_name(fd, ++tid, lost);
		command(served, pairs[i][1]);
		expect_name(fd, ++tid, "middle");
	}
	command(served, "rename middle centre");
	expect_name(fd, ++tid, "centre");
	ask_name(fd, ++tid, 2);
	ck_assert_str_eq(answer(fd, tid, &frame), g_strerror(EINVAL));

	ck_assert_int_eq(served_call(served, unregister, NULL), 0);
	ck_assert_int_eq(served_call(served, unregister, NULL), -EINVAL);
	command(served, "unplug left");
	ck_assert_int_eq(recv(fd, &frame, sizeof(frame), 0), 0);
	ck_assert_int_eq(served_call(served, (struct link_call){ .verb = LINK_UMAD }, NULL),
			 -ENOENT);
	command(served, "plug left");
	expect_name(open_smi(served, NULL), 1, "centre");
	served_free(served);
}
END_TEST

START_TEST(issm_has_one_holder_at_a_time)
{
	struct served *served = served_new(DIALECT_INFINIBAND);
	const struct link_call issm = { .verb = LINK_ISSM, .node = 1, .index = 1 };
	int fd;

	ck_assert_int_eq(served_call(served, issm, &fd), 0);
	ck_assert_int_eq(served_call(served, issm, NULL), -EAGAIN);
	close(fd);
	ck_assert_int_eq(served_call(served, issm, NULL), 0);
	served_free(served);
}
END_TEST

START_TEST(a_change_of_pkeys_is_an_event_and_shows_in_sysfs)
{
	struct served *served = served_new(DIALECT_OMNIPATH);
	g_autofree char *reply = NULL, *before = NULL, *after = NULL, *path = NULL;
	json_auto_t *host = NULL;
	struct link_event event;
	int fd;

	ck_assert(!try_command(served, "host left", &reply));
	host = json_loads(reply, 0, NULL);
	path = g_strconcat(json_string_value(json_object_get(host, "root")),
			   SYS_INFINIBAND "/hfi1_0/ports/1/pkeys/2", NULL);
	ck_assert(g_file_get_contents(path, &before, NULL, NULL));
	ck_assert(!served_call(served, (struct link_call){ .verb = LINK_EVENTS }, &fd));
	command(served, "management left off");
	ck_assert_int_eq(recv(fd, &event, sizeof(event), 0), sizeof(event));
	ck_assert(event.change == LINK_PKEY_CHANGE && event.port == 1);
	ck_assert(!served_call(served, (struct link_call){ .verb = LINK_REFRESH }, NULL));
	ck_assert(g_file_get_contents(path, &after, NULL, NULL));
	ck_assert(!strcmp(before, "0xffff\n") && !strcmp(after, "0x0000\n"));
	served_free(served);
}
END_TEST

START_TEST(commands_change_what_reports_show)
{
	struct served *served = served_new(DIALECT_INFINIBAND);
	const char *const steps[][3] = {
		{ "watch on", "verdict", "\"ok\":true" },
		{ "reset-stats", "stats", "\"smps\":0" },
		{ "trap middle:1 129", "refusals", "\"refused\":0" },
		{ "degrade right 1xSDR", "show right", "1xSDR" },
		{ "degrade right full", "topology", "4x" },
		{ "swap middle:2 middle:4", "show right", "\"peer\":\"middle[4]\"" },
		{ "set-counter left symbol_errors 0x10", "counters left", "\"symbol_errors\":16" },
		{ "grow-counter left xmit_data 5", "attribute left 0x10", "\"6c656674" },
		{ "replace left 0x1234", "show left", "0x0000000000001234" },
		{ "clone-guid right left", "show right", "0x0000000000001234" },
		{ "join left ff12::1", "joined left ff12::1", "\"mlid\":null" },
		{ "leave left ff12::1", "send left 2", "\"ok\":false" },
		{ "reboot middle", "links", "\"links\":2,\"active\":0" },
		{ "power middle off", "show middle", "\"on\":false" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
		command(served, steps[i][0]);
		expect(served, steps[i][1], 0, steps[i][2]);
	}
	served_free(served);
}
END_TEST

START_TEST(bad_commands_and_calls_are_refused)
{
	struct served *served = served_new(DIALECT_INFINIBAND);
	g_autofree char *help = control_help();

	expect(served, "dance\033", -EINVAL, "no command \"dance?\"");
	expect(served, "cut", -EINVAL, "the command is: cut PORT");
	expect(served, "links now", -EINVAL, "the command is: links");
	expect(served, "drop all 1.5", -EINVAL, "not a share");
	expect(served, "drop all nan", -EINVAL, "not a share");
	expect(served, "delay all -1", -EINVAL, "from 0 to 3600000");
	expect(served, "power left maybe", -EINVAL, "on or off");
	expect(served, "join left fe80::1", -EINVAL, "multicast GID");
	expect(served, "set-counter left sheep 1", -EINVAL, "counter's name");
	expect(served, "cut nobody", -ENOENT, "nobody");
	expect(served, "cut middle", -ENOENT, "has no cable");
	expect(served, "swap middle:3 middle:4", -ENOENT, "cannot change places");
	expect(served, "management left on", -ENOENT, "only Omni-Path");
	expect(served, "attribute left 0x19", -ENOENT, "no such attribute");
	ck_assert_contains(help, "  cut PORT\n");

	ck_assert_int_eq(served_call(served, (struct link_call){ .verb = 99 }, NULL), -EPROTO);
	ck_assert_int_eq(served_call(served, (struct link_call){ .node = 3 }, NULL), -EPROTO);
	ck_assert_int_eq(served_call(served, (struct link_call){ .verb = LINK_CONTROL }, NULL),
			 -EINVAL);
	ck_assert_int_eq(
		served_call(served, (struct link_call){ .verb = LINK_REGISTER, .token = 1 }, NULL),
		-ENODEV);
	served_free(served);
}
END_TEST

SUITE("sim server", a_program_that_does_not_read_holds_nobody_up_and_loses_nothing,
      faults_reach_a_programs_mads, issm_has_one_holder_at_a_time,
      a_change_of_pkeys_is_an_event_and_shows_in_sysfs, commands_change_what_reports_show,
      bad_commands_and_calls_are_refused)
