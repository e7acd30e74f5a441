/*
 * A twin's file. Numbers are in hex, and an answer's last zeros are left out.
 *
 *   maism twin 1 infiniband
 *   node GUID TYPE PORTS                     the lines up to the next one are about this node
 *   cable PORT GUID PORT                     to this node or an earlier one
 *   get PORT ATTRIBUTE MODIFIER DATA
 *   fail PORT ATTRIBUTE MODIFIER STATUS
 *   end ANSWERS
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "ib/twin/twin.h"

#define MARK "maism twin "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	VERSION = 1,
	LINE_SIZE = 2 * TWIN_ANSWER_SIZE_MAX + 128,
	LINES_MAX = TWIN_ANSWERS_MAX + TWIN_PORTS_MAX,
	/* The simulator keeps a map of lanes for each pair of a switch's ports. */
	PORT_PAIRS_MAX = 1 << 25,
	BUFFER_SIZE = 1 << 17,
};

static const char *const dialects[DIALECT_COUNT] = { "infiniband", "omnipath" };

static void write_answer(gzFile file, const struct twin *twin, const struct answer *answer)
{
	unsigned size = twin_attribute(twin->fabric->dialect, answer->attribute)->size;
	char line[LINE_SIZE];
	int length = snprintf(
		line, sizeof(line), "%s %x %x %" PRIx32 " ", answer->data ? "get" : "fail",
		twin->fabric->ports[answer->port].number, answer->attribute, answer->modifier);

	if (!answer->data) {
		gzprintf(file, "%s%x\n", line, answer->status);
		return;
	}
	while (size > 1 && !answer->data[size - 1])
		size--;
	for (unsigned i = 0; i < 2 * size; i++)
		line[length++] = "0123456789abcdef"[answer->data[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
	line[length++] = '\n';
	gzwrite(file, line, length);
}

static void write_lines(gzFile file, const struct twin *twin)
{
	const struct fabric *fabric = twin->fabric;
	unsigned next = 0;

	gzprintf(file, MARK "%u %s\n", VERSION, dialects[fabric->dialect]);
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];
		const struct node *node = node_of(fabric, id);

		if (!port->number)
			gzprintf(file, "node %016" PRIx64 " %x %x # %s\n", node->guid, node->type,
				 node->port_count, node->description);
		if (port->peer < id)
			gzprintf(file, "cable %x %016" PRIx64 " %x\n", port->number,
				 node_of(fabric, port->peer)->guid,
				 fabric->ports[port->peer].number);
		for (; next < twin->settled && twin_answer(twin, next)->port == id; next++)
			write_answer(file, twin, twin_answer(twin, next));
	}
	gzprintf(file, "end %x\n", next);
}

static int cannot_write(const char *path, struct error *err)
{
	int cause = errno ?: EIO;

	return error_set(err, -cause, "%s: cannot write it: %s. Choose another place", path,
			 g_strerror(cause));
}

int twin_check_place(const char *path, struct error *err)
{
	g_autofree char *folder = g_path_get_dirname(path);
	struct stat facts;

	if (!*path || (!lstat(path, &facts) && !S_ISREG(facts.st_mode)))
		return error_set(err, -EINVAL,
				 "\"%s\" is no regular file, and is left alone. Name a file", path);
	return access(folder, W_OK | X_OK) ? cannot_write(path, err) : 0;
}

static bool write_file(int fd, const struct twin *twin)
{
	gzFile file = gzdopen(dup(fd), "wb1");
	int fault;

	if (!file)
		return false;
	gzbuffer(file, BUFFER_SIZE);
	write_lines(file, twin);
	gzerror(file, &fault);
	return gzclose(file) == Z_OK && fault == Z_OK && !fsync(fd);
}

int twin_save(const struct twin *twin, const char *path, struct error *err)
{
	g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
	int result = twin_check_place(path, err);

	if (result)
		return result;
	int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0600);

	if (fd < 0)
		return cannot_write(path, err);
	if (!write_file(fd, twin) || rename(draft, path)) {
		result = cannot_write(path, err);
		unlink(draft);
	}
	close(fd);
	return result;
}

struct reading {
	const char *path;
	gzFile file;
	struct error *err;
	struct twin *twin;
	char line[LINE_SIZE];
	const char *at;
	unsigned line_number;
	size_t answer_bytes, port_pairs;
	bool ended;
};

static int damaged(const struct reading *reading, const char *cause)
{
	return error_set(reading->err, -EINVAL,
			 "%s:%u: the twin is damaged: %s. Copy it again, or make another with "
			 "`maism doctor --out`",
			 reading->path, reading->line_number, cause);
}

static int too_large(const struct reading *reading, unsigned limit, const char *things)
{
	return error_set(reading->err, -EFBIG,
			 "%s: it is larger than a twin's limit of %u %s; is it the right file?",
			 reading->path, limit, things);
}

/* Returns 1 with `at` on a line that has something to say, 0 at the end, or an error. */
static int next_line(struct reading *reading)
{
	for (;;) {
		z_off_t start = gztell(reading->file);
		bool got = gzgets(reading->file, reading->line, sizeof(reading->line));
		size_t length = gztell(reading->file) - start;
		int fault;

		gzerror(reading->file, &fault);
		if (fault == Z_ERRNO)
			return error_set(reading->err, -EIO, "%s: cannot read it: %s",
					 reading->path, g_strerror(errno));
		if (fault != Z_OK)
			return damaged(reading, fault == Z_BUF_ERROR ?
							"it is cut short" :
							"its compressed data or checksum is wrong");
		if (!got)
			return 0;
		if (++reading->line_number > LINES_MAX)
			return too_large(reading, LINES_MAX, "lines");
		if (start + length > TWIN_BYTES_MAX)
			return too_large(reading, TWIN_BYTES_MAX, "bytes");
		if (length == sizeof(reading->line) - 1 || length != strlen(reading->line))
			return damaged(reading, "the line is too long, or is not text");
		*strchrnul(reading->line, '#') = '\0';
		reading->at = g_strstrip(reading->line);
		if (!start && g_str_has_prefix(reading->at, BYTE_ORDER_MARK))
			reading->at += strlen(BYTE_ORDER_MARK);
		if (*reading->at)
			return 1;
	}
}

static size_t word_length(const struct reading *reading)
{
	return strcspn(reading->at, " \t");
}

static bool skip(struct reading *reading, size_t length)
{
	reading->at += length;
	reading->at += strspn(reading->at, " \t");
	return true;
}

static bool take_word(struct reading *reading, const char *word)
{
	return word_length(reading) == strlen(word) &&
	       !g_ascii_strncasecmp(reading->at, word, strlen(word)) && skip(reading, strlen(word));
}

static bool take_number(struct reading *reading, uint64_t least, uint64_t most, uint64_t *number)
{
	size_t length = word_length(reading);

	*number = 0;
	for (size_t i = 0; i < length; i++) {
		if (!g_ascii_isxdigit(reading->at[i]) || *number >> 60)
			return false;
		*number = *number << 4 | g_ascii_xdigit_value(reading->at[i]);
	}
	return length && *number >= least && *number <= most && skip(reading, length);
}

static bool take_bytes(struct reading *reading, uint8_t *bytes, size_t room)
{
	size_t length = word_length(reading);

	if (!length || length % 2 || length > 2 * room)
		return false;
	for (size_t i = 0; i < length; i++) {
		int digit = g_ascii_xdigit_value(reading->at[i]);

		if (digit < 0)
			return false;
		bytes[i / 2] = bytes[i / 2] << 4 | digit;
	}
	return skip(reading, length);
}

/* Only a switch has a port 0. */
static bool take_port(struct reading *reading, node_id id, port_id *port)
{
	const struct fabric *fabric = reading->twin->fabric;
	uint64_t number;

	if (id >= fabric->node_count || !take_number(reading, !node_is_switch(&fabric->nodes[id]),
						     fabric->nodes[id].port_count, &number))
		return false;
	*port = port_id_of(fabric, id, number);
	return true;
}

static int read_header(struct reading *reading)
{
	uint64_t version;

	if (!take_word(reading, "maism") || !take_word(reading, "twin") ||
	    !take_number(reading, 1, UINT8_MAX, &version))
		return error_set(
			reading->err, -EINVAL,
			"%s: it is no twin from `maism doctor --out`. If it is a topology, "
			"uncompress it first",
			reading->path);
	if (version != VERSION)
		return error_set(reading->err, -EINVAL,
				 "%s: it is a twin of version %" PRIu64
				 ", and this program reads version %u. Use a newer maism",
				 reading->path, version, VERSION);
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT && !reading->twin; dialect++)
		if (take_word(reading, dialects[dialect]))
			reading->twin = twin_new(dialect);
	return reading->twin ? 0 : damaged(reading, "it names no dialect");
}

static int read_node(struct reading *reading)
{
	uint64_t guid, type, ports;

	if (!take_number(reading, 1, UINT64_MAX, &guid) ||
	    !take_number(reading, NODE_ADAPTER, NODE_ROUTER, &type) ||
	    !take_number(reading, 1, PORT_NUMBER_MAX, &ports))
		return damaged(reading, "a node needs a GUID, a type and a count of ports");
	if (fabric_find_node(reading->twin->fabric, guid) != NO_NODE)
		return damaged(reading, "an earlier node has this GUID");
	if (reading->twin->fabric->node_count == TWIN_NODES_MAX)
		return too_large(reading, TWIN_NODES_MAX, "nodes");
	if (!twin_has_room(reading->twin, ports))
		return too_large(reading, TWIN_PORTS_MAX, "ports");
	reading->port_pairs += type == NODE_SWITCH ? ports * ports : 0;
	if (reading->port_pairs > PORT_PAIRS_MAX)
		return too_large(reading, PORT_PAIRS_MAX, "pairs of ports within switches");
	fabric_add_node(reading->twin->fabric, type, guid, ports);
	return 0;
}

static int read_cable(struct reading *reading)
{
	struct fabric *fabric = reading->twin->fabric;
	port_id near, far;
	uint64_t guid;

	if (!take_port(reading, fabric->node_count - 1, &near) ||
	    !take_number(reading, 1, UINT64_MAX, &guid) ||
	    !take_port(reading, fabric_find_node(fabric, guid), &far) || near == far ||
	    !fabric->ports[near].number || !fabric->ports[far].number)
		return damaged(reading, "the cable ends at no port");
	if (fabric->ports[near].peer != NO_PORT || fabric->ports[far].peer != NO_PORT)
		return damaged(reading, "a port has two cables");
	fabric_connect(fabric, near, far);
	return 0;
}

static int read_answer(struct reading *reading, bool failed)
{
	struct twin *twin = reading->twin;
	uint8_t data[TWIN_ANSWER_SIZE_MAX] = { 0 };
	uint64_t attribute, modifier, status = 0;
	port_id port;

	if (!take_port(reading, twin->fabric->node_count - 1, &port) ||
	    !take_number(reading, 0, UINT16_MAX, &attribute) ||
	    !take_number(reading, 0, UINT32_MAX, &modifier))
		return damaged(reading, "an answer needs a port, an attribute and a modifier");
	const struct twin_attribute *row = twin_attribute(twin->fabric->dialect, attribute);

	if (!row)
		return damaged(reading, "no twin holds this attribute");
	if (failed ? !take_number(reading, 1, UINT16_MAX, &status) :
		     !take_bytes(reading, data, row->size))
		return damaged(reading, "the answer does not fit its attribute");
	if (twin->answers->len == TWIN_ANSWERS_MAX)
		return too_large(reading, TWIN_ANSWERS_MAX, "answers");
	reading->answer_bytes += row->size;
	if (reading->answer_bytes > TWIN_BYTES_MAX)
		return too_large(reading, TWIN_BYTES_MAX, "bytes");
	twin_add(twin, (struct answer){ port, modifier, attribute, status, data });
	return 0;
}

static int read_end(struct reading *reading)
{
	unsigned count = reading->twin->answers->len;
	uint64_t said;

	reading->ended = true;
	if (!take_number(reading, count, count, &said)) {
		g_autofree char *cause = g_strdup_printf(
			"it counts other answers than it holds, which would be \"end %x\"", count);

		return damaged(reading, cause);
	}
	return reading->twin->fabric->node_count ? 0 : damaged(reading, "it has no node");
}

static int read_line(struct reading *reading)
{
	if (!reading->twin)
		return read_header(reading);
	if (reading->ended)
		return damaged(reading, "it goes on after its end");
	if (take_word(reading, "get"))
		return read_answer(reading, false);
	if (take_word(reading, "fail"))
		return read_answer(reading, true);
	if (take_word(reading, "cable"))
		return read_cable(reading);
	if (take_word(reading, "node"))
		return read_node(reading);
	if (take_word(reading, "end"))
		return read_end(reading);
	return damaged(reading, "no line starts so");
}

static int read_lines(struct reading *reading)
{
	int result;

	while ((result = next_line(reading)) > 0) {
		result = read_line(reading);
		if (result)
			return result;
		if (*reading->at)
			return damaged(reading, "the line has a word too many");
	}
	return result || reading->ended ? result : damaged(reading, "it is cut short");
}

bool twin_is_file(const char *path)
{
	struct reading reading = { .path = path };

	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || !(reading.file = gzopen(path, "rbe")))
		return false;
	bool is_twin = !gzdirect(reading.file) ||
		       (next_line(&reading) > 0 && take_word(&reading, "maism") &&
			take_word(&reading, "twin"));

	gzclose(reading.file);
	return is_twin;
}

/* Only an edit can make two, and nothing says which of them is meant. */
static int check_single(const struct reading *reading)
{
	const struct twin *twin = reading->twin;

	for (unsigned i = 0; i < twin->settled; i++) {
		const struct answer *answer = twin_answer(twin, i);

		if (twin_find(twin, answer->port, answer->attribute, answer->modifier) != answer)
			return error_set(reading->err, -EINVAL,
					 "%s: node %016" PRIx64 " has two answers for port %x, "
					 "attribute %x and modifier %" PRIx32 ". Delete one",
					 reading->path, node_of(twin->fabric, answer->port)->guid,
					 twin->fabric->ports[answer->port].number,
					 answer->attribute, answer->modifier);
	}
	return 0;
}

int twin_load(const char *path, struct twin **twin, struct error *err)
{
	struct reading reading = { .path = path, .err = err };
	struct stat facts;

	if (!stat(path, &facts) && facts.st_size > TWIN_BYTES_MAX)
		return too_large(&reading, TWIN_BYTES_MAX, "bytes");
	reading.file = gzopen(path, "rbe");
	if (!reading.file)
		return error_set(err, -errno, "%s: cannot read it: %s", path, g_strerror(errno));
	gzbuffer(reading.file, BUFFER_SIZE);

	int result = read_lines(&reading);

	gzclose(reading.file);
	if (!result) {
		twin_settle(reading.twin);
		result = check_single(&reading);
	}
	if (result) {
		twin_free(reading.twin);
		return result;
	}
	*twin = reading.twin;
	return 0;
}
