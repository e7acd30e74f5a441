#include <glib.h>

#include "sm/pm/scrape.h"
#include "sm/store/store.h"
#include "tests/support/pm_rig.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

struct reader {
	struct pm_rig *rig;
	atomic_uint scrapes;
	atomic_bool stop, fell;
};

static void *keep_scraping(void *argument)
{
	struct reader *reader = argument;
	uint64_t last = 0;

	while (!reader->stop) {
		struct scrape *scrape = scrape_new(&reader->rig->subnet);
		g_autoptr(GString) text = g_string_new(NULL);
		json_auto_t *status = json_object();
		uint64_t total;

		scrape_write(scrape, text, SIZE_MAX);
		scrape_free(scrape);
		pm_task.metrics(task_state(reader->rig->pm), &(struct metrics){ .text = text });
		pm_task.status(task_state(reader->rig->pm), status);
		total = strtoull(strstr(strstr(text->str, "\nmaism_port_rcv_errors_total"), "} ") +
					 2,
				 NULL, 10);
		reader->fell |= total < last;
		last = total;
		reader->scrapes++;
	}
	return NULL;
}

START_TEST(scrapes_run_beside_polls)
{
	struct reader reader = { .rig = pm_rig_new("fattree2:4", DIALECT_INFINIBAND, "") };
	pthread_t thread;

	pm_rig_poll(reader.rig);
	pthread_create(&thread, NULL, keep_scraping, &reader);
	for (unsigned poll = 0; poll < 50 || reader.scrapes < 20; poll++) {
		reader.rig->counters[1][COUNTER_RCV_ERRORS] = poll % 7;
		pm_rig_publish(reader.rig);
		pm_rig_poll(reader.rig);
	}
	reader.stop = true;
	pthread_join(thread, NULL);
	ck_assert(!reader.fell);
	pm_rig_free(reader.rig);
}
END_TEST

struct answers {
	atomic_uint all, reports;
};

static void count_answer(void *context, json_t *answer)
{
	struct answers *answers = context;

	answers->reports += json_object_get(answer, "result") != NULL;
	answers->all++;
	json_decref(answer);
}

START_TEST(reports_run_beside_polls_and_none_outlives_the_pm)
{
	struct pm_rig *rig = pm_rig_new("fattree2:4", DIALECT_OMNIPATH, "");
	g_autofree char *directory = g_dir_make_tmp("maism-XXXXXX", NULL);
	const struct control_command *report = pm_task.commands;
	struct answers answers = { 0 };
	unsigned asked = 0;

	rig->subnet.store = store_open(directory, rig->subnet.ledger, rig->subnet.journal, NULL);
	ck_assert(!store_start(rig->subnet.store, NULL));
	while (strcmp(report->name, "report") != 0)
		report++;
	for (; answers.reports < 20; asked++) {
		rig->counters[1][COUNTER_RCV_ERRORS]++;
		pm_rig_publish(rig);
		pm_rig_poll(rig);
		report->run(
			&rig->subnet, task_state(rig->pm),
			control_call_new(json_pack("{ss si}", "hosts", "node0000[0-3]", "since", 0),
					 count_answer, &answers));
	}
	task_free(g_steal_pointer(&rig->pm));
	ck_assert_uint_eq(answers.all, asked);
	pm_rig_free(rig);
	remove_tree(directory);
}
END_TEST

SUITE("pm threads", scrapes_run_beside_polls, reports_run_beside_polls_and_none_outlives_the_pm)
