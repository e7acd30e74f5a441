#include "ib/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIPE_ROOM = 1 << 16, GUID_DIGITS = 16, SCAN_BLOCK = 64 };

static bool is_harmless(gunichar c)
{
	if (!g_unichar_validate(c))
		return false;
	GUnicodeType type = g_unichar_type(c);

	return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	       type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

void text_clean(char *out, const void *bytes, size_t length)
{
	const char *in = bytes, *end = in + strnlen(in, length);

	while (in < end) {
		if (g_ascii_isprint(*in))
			*out++ = *in++;
		else if (is_harmless(g_utf8_get_char_validated(in, end - in)))
			for (const char *next = g_utf8_next_char(in); in < next;)
				*out++ = *in++;
		else
			*out++ = '?', in++;
	}
	*out = '\0';
}

/* Pipes and terminals have no size, so this reads to the end. */
static int read_all(int fd, size_t limit, char **text, size_t *length)
{
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	if ((size_t)status.st_size > limit)
		return -EFBIG;
	size_t room = status.st_size + PIPE_ROOM;

	*text = g_malloc(room + 1);
	for (*length = 0; *length <= limit;) {
		if (*length == room) {
			room *= 2;
			*text = g_realloc(*text, room + 1);
		}
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, *text + *length, room - *length));

		if (got <= 0)
			return got ? -errno : 0;
		*length += got;
	}
	return -EFBIG;
}

/* Whole blocks, so that the loop is vectorised. */
static size_t ascii_prefix(const char *text, size_t length)
{
	size_t at = 0;

	for (uint8_t bits = 0; at + SCAN_BLOCK <= length; at += SCAN_BLOCK) {
		for (size_t i = 0; i < SCAN_BLOCK; i++)
			bits |= text[at + i];
		if (bits & 0x80)
			break;
	}
	return at;
}

/* Byte for byte, so that a description reads the same from a file as from the wire. */
static void mend_utf8(char *text, size_t length)
{
	const char *at = text + ascii_prefix(text, length);

	while (!g_utf8_validate_len(at, text + length - at, &at))
		text[at - text] = '?';
}

/* A run of carriage returns ends one line, with or without a line feed after it. */
static size_t mend_line_ends(char *text, size_t length)
{
	char *out = strchr(text, '\r');

	if (!out)
		return length;
	for (const char *in = out; *in; in++)
		if (*in != '\r')
			*out++ = *in;
		else if (in[1] != '\r' && in[1] != '\n')
			*out++ = '\n';
	*out = '\0';
	return out - text;
}

int text_read_file(const char *path, size_t limit, char **text, size_t *length, struct error *err)
{
	static const char mark[] = "\xef\xbb\xbf";
	g_autofree char *bytes = NULL;
	size_t size = 0;
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int result = fd < 0 ? -errno : read_all(fd, limit, &bytes, &size);

	if (fd >= 0)
		close(fd);
	if (result == -EFBIG)
		return error_set(
			err, result,
			"%s: it is larger than the limit of %zu bytes; is it the right file?", path,
			limit);
	if (result || !bytes)
		return error_set(err, result, "%s: cannot read it: %s", path, g_strerror(-result));
	if (memchr(bytes, '\0', size))
		return error_set(err, -EILSEQ,
				 "%s: it holds NUL bytes, so it is compressed, binary or UTF-16; "
				 "save it as plain UTF-8 text",
				 path);
	bytes[size] = '\0';
	if (strncmp(bytes, mark, strlen(mark)) == 0) {
		size -= strlen(mark);
		memmove(bytes, bytes + strlen(mark), size + 1);
	}
	mend_utf8(bytes, size);
	size = mend_line_ends(bytes, size);
	if (length)
		*length = size;
	*text = g_steal_pointer(&bytes);
	return 0;
}

bool text_parse_guid(const char *text, uint64_t *guid)
{
	bool prefixed = g_ascii_strncasecmp(text, "0x", 2) == 0, colons = false;
	unsigned digits = 0;
	uint64_t value = 0;

	for (const char *at = text + (prefixed ? 2 : 0); *at; at++) {
		if (*at == ':' && digits && g_ascii_isxdigit(at[1])) {
			colons = true;
			continue;
		}
		if (!g_ascii_isxdigit(*at) || ++digits > GUID_DIGITS)
			return false;
		value = value << 4 | g_ascii_xdigit_value(*at);
	}
	if (!digits || (!prefixed && !colons && digits != GUID_DIGITS))
		return false;
	*guid = value;
	return true;
}
