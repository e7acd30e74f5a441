#include "sm/core/journal.h"

#include <glib.h>
#include <pthread.h>

#include "ib/base/text.h"
#include "ib/base/time.h"
#include "sm/core/json.h"

enum { SEVERITY_COUNT = SEVERITY_INFO + 1 };

static const uint64_t LINE_COST = SECONDS(1) / JOURNAL_RATE;

struct problem {
	struct event *event;
	char *subject;
	GStrv names; /* NULL unless it may be acknowledged */
};

struct kind {
	uint64_t paid_until; /* each line moves this on, and it may lead the clock by one burst */
	unsigned suppressed;
	GHashTable *problems; /* subject -> struct problem */
};

struct journal {
	pthread_mutex_t lock;
	struct journal_hooks hooks;
	GHashTable *kinds;
	uint64_t last, last_restored, problems_opened;
	unsigned open[SEVERITY_COUNT];
	struct event *events[JOURNAL_EVENTS]; /* by ID, in a ring */
};

const char *severity_name(enum severity severity)
{
	static const char *const names[SEVERITY_COUNT] = { "error", "warning", "info" };

	return names[severity];
}

static void free_problem(void *item)
{
	struct problem *problem = item;

	g_free(problem->event);
	g_free(problem->subject);
	g_strfreev(problem->names);
	g_free(problem);
}

static void free_kind(void *item)
{
	struct kind *kind = item;

	g_hash_table_destroy(kind->problems);
	g_free(kind);
}

struct journal *journal_new(const struct journal_hooks *hooks)
{
	struct journal *journal = g_new0(struct journal, 1);

	pthread_mutex_init(&journal->lock, NULL);
	journal->hooks = *hooks;
	journal->kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_kind);
	return journal;
}

void journal_free(struct journal *journal)
{
	if (!journal)
		return;
	for (size_t i = 0; i < JOURNAL_EVENTS; i++)
		g_free(journal->events[i]);
	g_hash_table_destroy(journal->kinds);
	pthread_mutex_destroy(&journal->lock);
	g_free(journal);
}

/* One block, with text that is safe to show. */
static struct event *copy_event(const struct event *from)
{
	size_t kind_size = strnlen(from->kind, JOURNAL_TEXT_MAX);
	size_t text_size = strnlen(from->text, JOURNAL_TEXT_MAX);
	struct event *event = g_malloc(sizeof(*event) + kind_size + text_size + 2);
	char *kind = (char *)(event + 1), *text = kind + kind_size + 1;

	text_clean(kind, from->kind, kind_size);
	text_clean(text, from->text, text_size);
	*event = (struct event){ from->id, from->time, from->severity, kind, text, from->site };
	return event;
}

static void append(struct journal *journal, const struct event *event)
{
	struct event **place = &journal->events[++journal->last % JOURNAL_EVENTS];

	g_free(*place);
	*place = copy_event(event);
	(*place)->id = journal->last;
}

static struct kind *kind_named(struct journal *journal, const char *name)
{
	struct kind *kind = g_hash_table_lookup(journal->kinds, name);

	if (!kind) {
		kind = g_new0(struct kind, 1);
		kind->problems = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_problem);
		g_hash_table_insert(journal->kinds, g_strdup(name), kind);
	}
	return kind;
}

static bool append_within_rate(struct journal *journal, struct kind *kind,
			       const struct event *event, uint64_t now)
{
	if (kind->paid_until >= now + JOURNAL_BURST * LINE_COST) {
		kind->suppressed++;
		return false;
	}
	kind->paid_until = MAX(kind->paid_until, now) + LINE_COST;
	append(journal, event);
	return true;
}

/* True if it was not open before. One that stays open takes the new text. */
static bool open_problem(struct journal *journal, struct kind *kind, const char *subject,
			 const struct event *event)
{
	struct problem *problem = g_hash_table_lookup(kind->problems, subject);
	g_autofree struct event *old = problem ? problem->event : NULL;

	if (!problem) {
		if (g_hash_table_size(kind->problems) >= JOURNAL_PROBLEMS_MAX)
			return true;
		problem = g_new0(struct problem, 1);
		problem->subject = g_strdup(subject);
		g_hash_table_insert(kind->problems, problem->subject, problem);
	}
	problem->event = copy_event(event);
	problem->event->id = old ? old->id : ++journal->problems_opened;
	if (old) {
		problem->event->time = old->time;
		journal->open[old->severity]--;
	}
	journal->open[event->severity]++;
	return !old;
}

static void announce(struct journal *journal)
{
	if (journal->hooks.changed)
		journal->hooks.changed(journal->hooks.context);
}

G_GNUC_PRINTF(6, 0)
static void record(struct journal *journal, struct site site, enum severity severity,
		   const char *name, const char *subject, const char *format, va_list args)
{
	char text[JOURNAL_TEXT_MAX];
	struct event event = { 0, g_get_real_time(), severity, name, text, site };
	uint64_t now = journal->hooks.now(journal->hooks.context);

	vsnprintf(text, sizeof(text), format, args);
	pthread_mutex_lock(&journal->lock);

	struct kind *kind = kind_named(journal, name);
	bool is_news = !subject || open_problem(journal, kind, subject, &event);

	is_news = is_news && append_within_rate(journal, kind, &event, now);
	pthread_mutex_unlock(&journal->lock);
	if (is_news)
		announce(journal);
}

void journal_event_at(struct journal *journal, struct site site, enum severity severity,
		      const char *kind, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	record(journal, site, severity, kind, NULL, format, args);
	va_end(args);
}

void journal_audit(struct journal *journal, const char *kind, const char *text)
{
	pthread_mutex_lock(&journal->lock);
	append(journal, &(struct event){ 0, g_get_real_time(), SEVERITY_INFO, kind, .text = text });
	pthread_mutex_unlock(&journal->lock);
	announce(journal);
}

void journal_open_problem_at(struct journal *journal, struct site site, enum severity severity,
			     const char *kind, const char *subject, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	record(journal, site, severity, kind, subject, format, args);
	va_end(args);
}

static gboolean uncount(G_GNUC_UNUSED void *subject, void *problem, void *journal)
{
	((struct journal *)journal)->open[((struct problem *)problem)->event->severity]--;
	return TRUE;
}

bool journal_close_problem(struct journal *journal, const char *kind, const char *subject)
{
	pthread_mutex_lock(&journal->lock);
	GHashTable *problems = kind_named(journal, kind)->problems;
	struct problem *problem = subject ? g_hash_table_lookup(problems, subject) : NULL;
	bool closed = false;

	if (!subject)
		closed = g_hash_table_foreach_remove(problems, uncount, journal);
	else if (problem)
		closed = uncount(NULL, problem, journal) && g_hash_table_remove(problems, subject);
	pthread_mutex_unlock(&journal->lock);
	return closed;
}

bool journal_has_problem(struct journal *journal, const char *kind, const char *subject)
{
	pthread_mutex_lock(&journal->lock);
	bool open = g_hash_table_contains(kind_named(journal, kind)->problems, subject);

	pthread_mutex_unlock(&journal->lock);
	return open;
}

void journal_allow_ack(struct journal *journal, const char *kind, const char *subject,
		       const char *const *names)
{
	pthread_mutex_lock(&journal->lock);
	struct problem *problem = g_hash_table_lookup(kind_named(journal, kind)->problems, subject);

	if (problem) {
		g_strfreev(problem->names);
		problem->names = g_strdupv((GStrv)names);
		for (size_t i = 0; names[i]; i++)
			text_clean(problem->names[i], names[i], strlen(names[i]));
	}
	pthread_mutex_unlock(&journal->lock);
}

void journal_restore(struct journal *journal, const struct event *event)
{
	pthread_mutex_lock(&journal->lock);
	append(journal, event);
	journal->last_restored = journal->last;
	pthread_mutex_unlock(&journal->lock);
}

uint64_t journal_last_restored(struct journal *journal)
{
	return journal->last_restored;
}

uint64_t journal_last(struct journal *journal)
{
	pthread_mutex_lock(&journal->lock);
	uint64_t last = journal->last;

	pthread_mutex_unlock(&journal->lock);
	return last;
}

struct event *journal_next(struct journal *journal, uint64_t id)
{
	struct event *event = NULL;

	pthread_mutex_lock(&journal->lock);
	if (id < journal->last) {
		id = journal->last - MIN(journal->last - id, JOURNAL_EVENTS) + 1;
		event = copy_event(journal->events[id % JOURNAL_EVENTS]);
	}
	pthread_mutex_unlock(&journal->lock);
	return event;
}

void journal_report_suppressed(struct journal *journal)
{
	GHashTableIter each;
	const char *name;
	struct kind *kind;
	bool any = false;

	pthread_mutex_lock(&journal->lock);
	g_hash_table_iter_init(&each, journal->kinds);
	while (g_hash_table_iter_next(&each, (void **)&name, (void **)&kind)) {
		if (!kind->suppressed)
			continue;
		g_autofree char *text =
			g_strdup_printf("%u more events of the kind %s came too fast to be logged",
					kind->suppressed, name);

		append(journal, &(struct event){ 0, g_get_real_time(), SEVERITY_WARNING,
						 "events_suppressed", .text = text });
		kind->suppressed = 0;
		any = true;
	}
	pthread_mutex_unlock(&journal->lock);
	if (any)
		announce(journal);
}

static int gravest_first(const void *first, const void *second)
{
	const struct event *a = (*(const struct problem *const *)first)->event;
	const struct event *b = (*(const struct problem *const *)second)->event;

	if (a->severity != b->severity)
		return (int)a->severity - (int)b->severity;
	return (a->id > b->id) - (a->id < b->id);
}

static void gather_problem(G_GNUC_UNUSED void *subject, void *problem, void *all)
{
	g_ptr_array_add(all, problem);
}

static void gather_kind(G_GNUC_UNUSED void *name, void *kind, void *all)
{
	g_hash_table_foreach(((struct kind *)kind)->problems, gather_problem, all);
}

/* Under the lock. */
static GPtrArray *sorted_problems(struct journal *journal)
{
	GPtrArray *all = g_ptr_array_new();

	g_hash_table_foreach(journal->kinds, gather_kind, all);
	g_ptr_array_sort(all, gravest_first);
	return all;
}

GPtrArray *journal_copy_problems(struct journal *journal, unsigned limit, unsigned *count)
{
	GPtrArray *events = g_ptr_array_new_with_free_func(g_free);

	pthread_mutex_lock(&journal->lock);
	g_autoptr(GPtrArray) all = sorted_problems(journal);

	for (unsigned i = 0; i < MIN(all->len, limit); i++)
		g_ptr_array_add(events, copy_event(((struct problem *)all->pdata[i])->event));
	pthread_mutex_unlock(&journal->lock);
	*count = all->len;
	return events;
}

json_t *journal_problems(struct journal *journal, unsigned limit, unsigned *count)
{
	g_autoptr(GPtrArray) events = journal_copy_problems(journal, limit, count);
	json_t *list = json_array();

	for (unsigned i = 0; i < events->len; i++)
		json_array_append_new(list, event_json(events->pdata[i]));
	return list;
}

static json_t *ackable_json(const struct problem *problem)
{
	json_t *json = event_json(problem->event), *names = json_array();

	for (char **name = problem->names; *name; name++)
		json_array_append_new(names, json_string(*name));
	json_object_set_new(json, "subject", json_string(problem->subject));
	json_object_set_new(json, "names", names);
	return json;
}

json_t *journal_ackable_problems(struct journal *journal)
{
	json_t *list = json_array();

	pthread_mutex_lock(&journal->lock);
	g_autoptr(GPtrArray) all = sorted_problems(journal);

	for (unsigned i = 0; i < all->len; i++)
		if (((struct problem *)all->pdata[i])->names)
			json_array_append_new(list, ackable_json(all->pdata[i]));
	pthread_mutex_unlock(&journal->lock);
	return list;
}

unsigned journal_count_problems(struct journal *journal, enum severity severity)
{
	pthread_mutex_lock(&journal->lock);
	unsigned count = journal->open[severity];

	pthread_mutex_unlock(&journal->lock);
	return count;
}

json_t *event_json(const struct event *event)
{
	struct tm parts;
	char second[32];

	gmtime_r(&(time_t){ event->time / G_USEC_PER_SEC }, &parts);
	strftime(second, sizeof(second), "%FT%T", &parts);
	json_t *json = json_pack(
		"{so ss ss ss}", "time",
		json_sprintf("%s.%03dZ", second, (int)(event->time % G_USEC_PER_SEC / 1000)),
		"severity", severity_name(event->severity), "kind", event->kind, "text",
		event->text);

	site_to_json(event->site, json);
	return json;
}

void event_print(const json_t *event, FILE *out)
{
	const char *manager = json_text_at(event, "manager");

	fprintf(out, "%s %-7s %s%s%s%s\n", json_text_at(event, "time"),
		json_text_at(event, "severity"), *manager ? "[on " : "", manager,
		*manager ? "] " : "", json_text_at(event, "text"));
	fflush(out);
}
