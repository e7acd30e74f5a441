#include "ib/topology/stream.h"

#include <errno.h>
#include <glib.h>

int stream_error(const struct stream *stream, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *cause = g_strdup_vprintf(format, args);

	va_end(args);
	return error_set(stream->err, -EINVAL, "%s:%u: %s", stream->name, stream->scan.line, cause);
}

int stream_read(struct stream *stream, FILE *in, int (*read_line)(void *context), void *context)
{
	struct scan *scan = &stream->scan;
	char line[STREAM_LINE_MAX];
	int result = 0;

	while (!result && fgets_unlocked(line, sizeof(line), in)) {
		size_t length = strlen(line);

		scan->line++;
		if ((!length || line[length - 1] != '\n') && !feof(in))
			return stream_error(stream,
					    "this line holds a NUL, or over %d bytes; save the "
					    "file as plain UTF-8 text with LF or CRLF line ends",
					    STREAM_LINE_MAX - 2);
		/* A carriage return ends a line too, but does not count as one. */
		for (char *piece = line; !result && piece < line + length;) {
			size_t size = strcspn(piece, "\r\n");

			piece[size] = '\0';
			*scan = (struct scan){ piece, piece + size, scan->line };
			scan_word(scan, "\xef\xbb\xbf");
			result = read_line(context);
			piece += size + 1;
		}
	}
	if (!result && ferror(in))
		return error_set(stream->err, -EIO, "%s: cannot read it: %s", stream->name,
				 g_strerror(errno));
	return result;
}
