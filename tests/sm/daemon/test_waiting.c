/* A daemon whose adapter is not ready for it, or whose threads are not. */
#include <errno.h>

#include "sm/daemon/state.h"
#include "tests/support/managers.h"
#include "tests/support/puppet.h"

static void run_a_second(struct puppet *puppet, struct daemon *daemon)
{
	puppet->now += SECONDS(1);
	daemon_step(daemon);
	ck_assert(!daemon_has_stopped(daemon));
}

START_TEST(a_device_that_udev_has_yet_to_open_up_is_waited_for)
{
	struct puppet *puppet = puppet_new();
	struct daemon_options options = { .backend = &puppet->backend };
	struct error err;

	mai_init();
	puppet->open_errors[0] = -EACCES;
	ck_assert_ptr_null(daemon_new(&options, &err));
	ck_assert_contains(err.text, "dev0 is shut");

	/* It appears while the daemon waits, or just before systemd starts that. */
	g_setenv("NOTIFY_SOCKET", "nowhere", TRUE);
	for (unsigned at_boot = 0; at_boot < 2; at_boot++) {
		options.service = at_boot;
		puppet->open_errors[0] = at_boot ? -EACCES : -ENODEV;

		struct daemon *daemon = daemon_new(&options, &err);

		ck_assert_msg(daemon, "%s", err.text);
		puppet->open_errors[0] = -EACCES;
		run_a_second(puppet, daemon);
		ck_assert(journal_has_problem(daemon->subnet.journal, "adapter_missing", ""));
		puppet->open_errors[0] = 0;
		run_a_second(puppet, daemon);
		ck_assert(daemon->attached);
		daemon_free(daemon);
	}
	mai_shut_down();
	puppet_free(puppet);
}
END_TEST

START_TEST(a_stuck_thread_is_a_problem_until_it_moves)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, NULL);

	for (unsigned second = 1; second <= 10; second++)
		tasks_make_progress(master->daemon, SECONDS(second));
	ck_assert(testbed_has_problem(master, "manager_stuck"));
	ck_assert_status(master, "restart the daemon");
	testbed_run_for(bed, SECONDS(1));
	tasks_make_progress(master->daemon, SECONDS(11));
	ck_assert(!testbed_has_problem(master, "manager_stuck"));
	testbed_free(bed);
}
END_TEST

SUITE("waiting", a_device_that_udev_has_yet_to_open_up_is_waited_for,
      a_stuck_thread_is_a_problem_until_it_moves)
