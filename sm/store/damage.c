#include "sm/store/damage.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sm/core/journal.h"

#define PROBLEM "store_damaged"

static const char *const suffixes[] = { "", "-journal", "-wal", "-shm" };

static bool exists(const char *path, const char *suffix)
{
	g_autofree char *whole = g_strconcat(path, suffix, NULL);

	return lstat(whole, &(struct stat){ 0 }) == 0;
}

const char *damage_at_a_glance(const char *path)
{
	struct stat facts;

	if (stat(path, &facts) == 0)
		return facts.st_size ? NULL : "it is empty";
	return errno == ENOENT && (exists(path, "-journal") || exists(path, "-wal")) ?
		       "only its journal is left" :
		       NULL;
}

static char *unused_name(const char *path)
{
	for (unsigned n = 1;; n++) {
		g_autofree char *name = g_strdup_printf("%s.damaged-%u", path, n);
		bool taken = false;

		for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
			taken |= exists(name, suffixes[i]);
		if (!taken)
			return g_steal_pointer(&name);
	}
}

static char *reminder_path(const struct database *database)
{
	return g_strconcat(database->path, ".unacknowledged", NULL);
}

static void report(struct database *database, const char *cause, const char *aside,
		   const char *loss)
{
	const char *name = database->format->name;

	journal_close_problem(database->journal, PROBLEM, name);
	journal_open_problem(database->journal, SEVERITY_WARNING, PROBLEM, name,
			     "%s was damaged (%s), and is kept as %s. %s. Check the disk, then run "
			     "`maism ack %s`",
			     database->path, cause, aside, loss, name);
	journal_allow_ack(database->journal, PROBLEM, name, (const char *[]){ name, NULL });
	database->awaits_ack = true;
}

int damage_set_aside(struct database *database, const char *loss)
{
	g_autofree char *aside = unused_name(database->path), *name = g_path_get_basename(aside);
	g_autofree char *reminder = reminder_path(database);

	/* The link comes first, so that a crash in between does not look like a first start. */
	unlink(reminder);
	if (symlink(name, reminder))
		journal_event(database->journal, SEVERITY_WARNING, "store_failing",
			      "cannot make %s: %s. A restart will forget the damage", reminder,
			      g_strerror(errno));
	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *from = g_strconcat(database->path, suffixes[i], NULL);
		g_autofree char *to = g_strconcat(aside, suffixes[i], NULL);

		if (rename(from, to) && errno != ENOENT)
			return -errno;
	}
	report(database, database->cause, name, loss);
	return 0;
}

void damage_recall(struct database *database)
{
	g_autofree char *reminder = reminder_path(database);
	g_autofree char *aside = g_file_read_link(reminder, NULL);

	if (aside && !database->awaits_ack)
		report(database, "in an earlier run", aside, database->format->loss);
}

void damage_follow_ack(struct database *database)
{
	if (!database->awaits_ack ||
	    journal_has_problem(database->journal, PROBLEM, database->format->name))
		return;
	g_autofree char *reminder = reminder_path(database);

	database->awaits_ack = unlink(reminder) && errno != ENOENT;
}
