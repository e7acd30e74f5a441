#include <glib.h>

#include "ib/base/time.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "tests/support/suite.h"

static uint64_t read_clock(void *now)
{
	return *(uint64_t *)now;
}

START_TEST(each_kind_has_its_own_rate)
{
	uint64_t now = 0;
	struct journal *journal = journal_new(&(struct journal_hooks){ read_clock, NULL, &now });

	for (unsigned i = 0; i < JOURNAL_BURST + 50; i++)
		journal_event(journal, SEVERITY_INFO, "storm", "%u", i);
	journal_event(journal, SEVERITY_ERROR, "rare", "still heard");
	ck_assert_uint_eq(journal_last(journal), JOURNAL_BURST + 1);
	journal_report_suppressed(journal);
	journal_report_suppressed(journal);

	g_autofree struct event *summary = journal_next(journal, JOURNAL_BURST + 1);

	ck_assert_contains(summary->text, "50 more events of the kind storm");
	now += SECONDS(1);
	for (unsigned i = 0; i < 50; i++)
		journal_event(journal, SEVERITY_INFO, "storm", "%u", i);
	ck_assert_uint_eq(journal_last(journal), JOURNAL_BURST + 2 + JOURNAL_RATE);
	journal_free(journal);
}
END_TEST

START_TEST(it_keeps_the_latest_as_clean_text)
{
	uint64_t now = 0;
	struct journal *journal = journal_new(&(struct journal_hooks){ read_clock, NULL, &now });

	for (unsigned i = 1; i <= JOURNAL_EVENTS + 5; i++, now += SECONDS(1))
		journal_event(journal, SEVERITY_INFO, "kind", "%u\n\033[2J\xff", i);

	g_autofree struct event *oldest = journal_next(journal, 0);

	ck_assert_uint_eq(oldest->id, 6);
	ck_assert_str_eq(oldest->text, "6??[2J?");
	ck_assert_ptr_null(journal_next(journal, JOURNAL_EVENTS + 5));
	journal_free(journal);
}
END_TEST

START_TEST(a_problem_is_logged_once_and_listed_until_closed)
{
	uint64_t now = 0;
	struct journal *journal = journal_new(&(struct journal_hooks){ read_clock, NULL, &now });
	unsigned count;

	journal_open_problem(journal, SEVERITY_WARNING, "cable", "a", "first");
	journal_open_problem(journal, SEVERITY_WARNING, "cable", "b", "second");
	journal_open_problem(journal, SEVERITY_ERROR, "cable", "b", "worse");
	ck_assert_uint_eq(journal_last(journal), 2);

	json_auto_t *problems = journal_problems(journal, 1, &count);

	ck_assert(count == 2 && json_array_size(problems) == 1);
	ck_assert_str_eq(json_text_at(json_array_get(problems, 0), "text"), "worse");
	ck_assert_uint_eq(journal_count_problems(journal, SEVERITY_WARNING), 1);
	ck_assert(journal_close_problem(journal, "cable", "b"));
	ck_assert(!journal_close_problem(journal, "cable", "b"));
	ck_assert_uint_eq(journal_count_problems(journal, SEVERITY_ERROR), 0);
	for (unsigned i = 0; i < 2 * JOURNAL_PROBLEMS_MAX; i++) {
		g_autofree char *subject = g_strdup_printf("%u", i);

		journal_open_problem(journal, SEVERITY_WARNING, "cable", subject, "many");
	}
	ck_assert_uint_eq(journal_count_problems(journal, SEVERITY_WARNING), JOURNAL_PROBLEMS_MAX);
	ck_assert(journal_close_problem(journal, "cable", NULL));
	ck_assert(!journal_has_problem(journal, "cable", "a"));
	journal_free(journal);
}
END_TEST

SUITE("journal", each_kind_has_its_own_rate, it_keeps_the_latest_as_clean_text,
      a_problem_is_logged_once_and_listed_until_closed)
