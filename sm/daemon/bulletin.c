#include "sm/daemon/bulletin.h"

#include "ib/base/text.h"
#include "ib/names.h"
#include "ib/wire.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/core/peers.h"
#include "sm/core/snapshot.h"

/* The key is a place in the ring or the list. Three texts follow: manager, kind and text. Then
 * comes the site, if there is one. */
enum {
	KEY_PLACE = FIELD(0, 0, 16),
	KEY_SIZE = 2,
	NOTICE_NUMBER = FIELD(0, 1, 63),
	NOTICE_TIME = FIELD(8, 8, 56),
	NOTICE_SEVERITY = FIELD(8, 0, 8),
	NOTICE_AUTHOR = FIELD(16, 0, 64),
	NOTICE_TEXTS_AT = 24,
	NAME_MAX_SIZE = 128,
};

struct notice {
	uint64_t number; /* an event's in the ring, or how many problems there are */
	uint64_t author;
	int64_t time;
	enum severity severity;
	struct site site;
	char manager[NAME_MAX_SIZE], kind[NAME_MAX_SIZE], text[JOURNAL_TEXT_MAX + 1];
};

static void post(struct subnet *subnet, enum ledger_kind kind, unsigned place, uint64_t number,
		 const struct event *event)
{
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	uint8_t key[KEY_SIZE] = { 0 }, value[LEDGER_TEXT_MAX] = { 0 };
	struct name name = { "" };

	if (snapshot && snapshot->self != NO_PORT)
		name = node_name(snapshot->fabric, snapshot->fabric->ports[snapshot->self].node);
	shared_release(snapshot);
	field_put(key, KEY_PLACE, place);
	field_put(value, NOTICE_NUMBER, number);
	field_put(value, NOTICE_TIME, event->time);
	field_put(value, NOTICE_SEVERITY, event->severity);
	field_put(value, NOTICE_AUTHOR, subnet->port_guid);
	int size = snprintf((char *)value + NOTICE_TEXTS_AT, sizeof(value) - NOTICE_TEXTS_AT,
			    "%.*s%c%.*s%c%s", NAME_MAX_SIZE - 1, name.text, 0, NAME_MAX_SIZE - 1,
			    event->kind, 0, event->text);

	if (event->site.guid) {
		site_write(event->site, value + NOTICE_TEXTS_AT + size + 1);
		size += 1 + SITE_SIZE;
	}
	ledger_put(subnet->ledger, kind, key, sizeof(key), value, NOTICE_TEXTS_AT + size);
}

static size_t read_text(char *text, size_t room, const uint8_t *value, size_t at, size_t size)
{
	size_t length = strnlen((const char *)value + at, size - at);

	text_clean(text, value + at, MIN(length, room - 1));
	return MIN(at + length + 1, size);
}

static bool read_notice(const uint8_t *value, size_t size, struct notice *notice)
{
	if (size < NOTICE_TEXTS_AT || field_get(value, NOTICE_SEVERITY) > SEVERITY_INFO)
		return false;
	notice->number = field_get(value, NOTICE_NUMBER);
	notice->author = field_get(value, NOTICE_AUTHOR);
	notice->time = field_get(value, NOTICE_TIME);
	notice->severity = field_get(value, NOTICE_SEVERITY);
	size_t at = read_text(notice->manager, NAME_MAX_SIZE, value, NOTICE_TEXTS_AT, size);

	at = read_text(notice->kind, NAME_MAX_SIZE, value, at, size);
	at = read_text(notice->text, sizeof(notice->text), value, at, size);
	notice->site = size - at >= SITE_SIZE ? site_read(value + at) : (struct site){ 0 };
	return true;
}

static json_t *notice_json(const struct notice *notice)
{
	return event_json(&(struct event){ 0, notice->time, notice->severity, notice->kind,
					   notice->text, notice->site });
}

static bool fetch(struct ledger *ledger, enum ledger_kind kind, unsigned place,
		  struct notice *notice)
{
	uint8_t key[KEY_SIZE] = { 0 };

	field_put(key, KEY_PLACE, place);
	g_autoptr(GBytes) value = ledger_get(ledger, kind, key, sizeof(key));

	return value && read_notice(g_bytes_get_data(value, NULL), g_bytes_get_size(value), notice);
}

static void note_latest(void *latest, const struct ledger_record *record)
{
	if (record->value_size >= NOTICE_TEXTS_AT)
		*(uint64_t *)latest =
			MAX(*(uint64_t *)latest, field_get(record->value, NOTICE_NUMBER));
}

static uint64_t latest_event(struct ledger *ledger)
{
	uint64_t latest = 0;

	ledger_each(ledger, LEDGER_EVENT, note_latest, &latest);
	return latest;
}

static void post_events(struct bulletin *bulletin, struct subnet *subnet)
{
	uint64_t last = journal_last(subnet->journal);
	struct event *event;

	bulletin->posted = MAX(bulletin->posted, last - MIN(last, BULLETIN_EVENTS));
	while (bulletin->allowance && (event = journal_next(subnet->journal, bulletin->posted))) {
		bulletin->allowance--;
		bulletin->number++;
		bulletin->posted = event->id;
		post(subnet, LEDGER_EVENT, bulletin->number % BULLETIN_EVENTS, bulletin->number,
		     event);
		g_free(event);
	}
}

static void post_problems(struct subnet *subnet)
{
	unsigned count;
	g_autoptr(GPtrArray) problems =
		journal_copy_problems(subnet->journal, BULLETIN_PROBLEMS, &count);
	uint8_t key[KEY_SIZE] = { 0 };

	for (unsigned place = 0; place < BULLETIN_PROBLEMS; place++) {
		field_put(key, KEY_PLACE, place);
		if (place < problems->len)
			post(subnet, LEDGER_PROBLEM, place, place ? 0 : count,
			     problems->pdata[place]);
		else
			ledger_delete(subnet->ledger, LEDGER_PROBLEM, key, sizeof(key));
	}
}

static bool is_alone(struct subnet *subnet)
{
	const struct peers *peers = slot_hold(&subnet->peers);
	bool alone = !peers || peers->count < 2;

	shared_release(peers);
	return alone;
}

void bulletin_step(struct bulletin *bulletin, struct subnet *subnet, uint64_t now)
{
	uint64_t last = journal_last(subnet->journal);

	if (subnet->role == SM_STANDBY)
		bulletin->posted = last;
	if (subnet->role != SM_MASTER || is_alone(subnet))
		return;
	if (bulletin->term != subnet->term) {
		bulletin->term = subnet->term;
		bulletin->number = latest_event(subnet->ledger);
	}
	if (now >= bulletin->next_second) {
		bulletin->next_second =
			now + SECONDS(1) - MILLISECONDS(50); /* a tick may be early */
		bulletin->allowance = BULLETIN_EVENTS_PER_SECOND;
		post_problems(subnet);
	}
	post_events(bulletin, subnet);
}

json_t *bulletin_events(struct subnet *subnet, int64_t since, int64_t until, uint64_t *after)
{
	uint64_t latest = latest_event(subnet->ledger);
	json_t *events = json_array();
	struct notice notice;

	for (uint64_t number = MAX(*after, latest - MIN(latest, BULLETIN_EVENTS)) + 1;
	     number <= latest; number++) {
		if (!fetch(subnet->ledger, LEDGER_EVENT, number % BULLETIN_EVENTS, &notice) ||
		    notice.number != number || notice.author == subnet->port_guid ||
		    notice.time < since || notice.time > until)
			continue;
		json_t *event = notice_json(&notice);

		json_object_set_new(event, "manager",
				    *notice.manager ? json_string(notice.manager) :
						      json_guid(notice.author));
		json_array_append_new(events, event);
	}
	*after = latest;
	return events;
}

/* Those that the master on that port has posted, and how many it has. */
static json_t *posted_problems(struct ledger *ledger, uint64_t port_guid, uint64_t *count)
{
	json_t *problems = json_array();
	struct notice notice;

	*count = 0;
	for (unsigned place = 0; place < BULLETIN_PROBLEMS; place++) {
		if (!fetch(ledger, LEDGER_PROBLEM, place, &notice) || notice.author != port_guid)
			continue;
		json_array_append_new(problems, notice_json(&notice));
		*count = MAX(*count, MAX(notice.number, json_array_size(problems)));
	}
	return problems;
}

void bulletin_add_problems(struct subnet *subnet, json_t *status)
{
	const char *guid = json_text_at(json_object_get(status, "master"), "guid");
	bool follows =
		json_is_true(json_object_get(json_object_get(status, "replication"), "in_sync"));
	uint64_t master, count;

	if (subnet->role != SM_STANDBY || !follows || !text_parse_guid(guid, &master))
		return;
	json_object_set_new(status, "master_problems",
			    posted_problems(subnet->ledger, master, &count));
	json_object_set_new(status, "master_problem_count", json_count(count));
}
