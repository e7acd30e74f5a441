#include "sm/pm/history/troubles.h"

#include "ib/base/time.h"
#include "sm/pm/dialect.h"

/* The seconds at the two ends of a piece in which a port counted no error. */
struct quiet {
	uint32_t piece; /* for which it holds, counted from 1 */
	uint32_t seconds[2];
};

struct gathering {
	struct troubles troubles;
	const struct usage *usage;
	enum dialect dialect;
	struct quiet *quiet; /* by port */
	const struct piece *piece;
	unsigned index;
	enum column column;
};

static void take_quiet(void *context, const struct rise *rises, unsigned count)
{
	const struct gathering *gathering = context;

	for (unsigned i = 0; i < count; i++) {
		struct quiet *quiet = &gathering->quiet[rises[i].target];

		if (quiet->piece != gathering->index + 1)
			*quiet = (struct quiet){ .piece = gathering->index + 1 };
		quiet->seconds[gathering->column - COLUMN_QUIET_START] = rises[i].value;
	}
}

static void take_errors(void *context, const struct rise *rises, unsigned count)
{
	const struct gathering *gathering = context;

	for (unsigned i = 0; i < count; i++) {
		struct port_errors **errors = &gathering->troubles.errors[rises[i].target];
		const struct quiet *quiet = &gathering->quiet[rises[i].target];
		uint64_t from = gathering->piece->began, to = gathering->piece->ended;

		if (quiet->piece == gathering->index + 1) {
			from += SECONDS(quiet->seconds[0]);
			to -= SECONDS(quiet->seconds[1]);
		}
		if (!usage_during(gathering->usage, rises[i].target, from, to, RECEIVES))
			continue;
		if (!*errors)
			*errors =
				g_memdup2(&(struct port_errors){ .first = from }, sizeof(**errors));
		(*errors)->counts[gathering->column] += rises[i].value;
		(*errors)->first = MIN((*errors)->first, from);
		(*errors)->last = MAX((*errors)->last, to);
	}
}

static void read_errors(struct gathering *gathering, struct piece_reader *reader)
{
	uint32_t routine = pma_dialect(gathering->dialect)->routine_errors;

	for (gathering->column = COLUMN_QUIET_START; gathering->column <= COLUMN_QUIET_END;
	     gathering->column++)
		piece_read(reader, gathering->piece, gathering->column, take_quiet, gathering);
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
		gathering->column = (enum column)counter;
		if (counter_is_error(counter) && !(routine >> counter & 1))
			piece_read(reader, gathering->piece, gathering->column, take_errors,
				   gathering);
	}
}

struct troubles troubles_gather(const struct archive *archive, const struct usage *usage,
				uint64_t since, uint64_t until)
{
	unsigned ports = archive->fabric->port_count;
	g_autofree struct quiet *quiet = g_new0(struct quiet, ports);
	struct gathering gathering = {
		.troubles = { .pieces = archive_cover(archive, since, until, false),
			      .port_count = ports,
			      .errors = g_new0(struct port_errors *, ports) },
		.usage = usage,
		.dialect = archive->fabric->dialect,
		.quiet = quiet,
	};
	struct piece_reader *errors = archive_reader(archive, usage->ever);

	for (; gathering.index < gathering.troubles.pieces->len; gathering.index++) {
		gathering.piece =
			&g_array_index(gathering.troubles.pieces, struct piece, gathering.index);
		gathering.troubles.measured += gathering.piece->measured;
		read_errors(&gathering, errors);
	}
	piece_reader_free(errors);
	gathering.troubles.waits = waits_gather(archive, usage, gathering.troubles.pieces);
	return gathering.troubles;
}

void troubles_clear(struct troubles *troubles)
{
	for (port_id port = 0; port < troubles->port_count; port++)
		g_free(troubles->errors[port]);
	g_free(troubles->errors);
	g_free(troubles->waits);
	g_array_unref(troubles->pieces);
}
