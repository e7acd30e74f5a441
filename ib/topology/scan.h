/*
 * scan: a cursor over one line of a tool's output, shared by the readers.
 *
 * Each call skips blanks first, and moves on only if it succeeds. The text must end in a NUL.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct scan {
	const char *at, *end;
	unsigned line;
};

static inline struct scan scan_start(const char *text)
{
	return (struct scan){ text, text, 0 };
}

/* A cursor over a string that is one line. */
static inline struct scan scan_text(const char *text)
{
	return (struct scan){ text, text + strlen(text), 0 };
}

static inline bool scan_next_line(struct scan *scan)
{
	if (!*scan->end)
		return false;
	scan->at = scan->end + (scan->line++ > 0);
	scan->end = strchrnul(scan->at, '\n');
	return true;
}

/* No-break spaces come with text from a web page, and colour codes with a terminal's log. */
static inline void scan_blanks(struct scan *scan)
{
	for (;;)
		if (*scan->at == ' ' || *scan->at == '\t')
			scan->at++;
		else if (scan->at[0] == '\xc2' && scan->at[1] == '\xa0')
			scan->at += 2;
		else if (scan->at[0] == '\033' && scan->at[1] == '[')
			for (scan->at += 2; scan->at < scan->end && *scan->at++ < '@';)
				continue;
		else
			return;
}

static inline bool scan_char(struct scan *scan, char c)
{
	scan_blanks(scan);
	if (*scan->at != c)
		return false;
	scan->at++;
	return true;
}

/* In either case; `word` is in lower case. */
static inline bool scan_word(struct scan *scan, const char *word)
{
	const char *at;

	scan_blanks(scan);
	for (at = scan->at; *word; at++, word++)
		if (*at != *word && !(*at >= 'A' && *at <= 'Z' && *at - 'A' + 'a' == *word))
			return false;
	scan->at = at;
	return true;
}

/* One that is too large reads as UINT32_MAX. */
static inline bool scan_number(struct scan *scan, uint32_t *number)
{
	uint64_t value = 0;

	scan_blanks(scan);
	if (*scan->at < '0' || *scan->at > '9')
		return false;
	for (; *scan->at >= '0' && *scan->at <= '9'; scan->at++)
		if (value < UINT32_MAX)
			value = value * 10 + (*scan->at - '0');
	*number = value < UINT32_MAX ? value : UINT32_MAX;
	return true;
}

/* Up to 16 digits, with or without 0x. */
static inline bool scan_hex(struct scan *scan, uint64_t *number)
{
	/* Each digit's value, plus one. */
	static const uint8_t digits[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
		12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
	};
	struct scan rest = *scan;
	uint64_t value = 0;
	const char *at;

	scan_word(&rest, "0x");
	for (at = rest.at; digits[(uint8_t)*at]; at++)
		value = value << 4 | (digits[(uint8_t)*at] - 1);
	if (at == rest.at || at - rest.at > 16)
		return false;
	scan->at = at;
	*number = value;
	return true;
}

/* Moves past the first or the last `c` that is left on the line. */
static inline bool scan_past(struct scan *scan, char c)
{
	const char *found = memchr(scan->at, c, scan->end - scan->at);

	scan->at = found ? found + 1 : scan->at;
	return found;
}

static inline bool scan_past_last(struct scan *scan, char c)
{
	const char *found = memrchr(scan->at, c, scan->end - scan->at);

	scan->at = found ? found + 1 : scan->at;
	return found;
}

static inline bool scan_at_end(struct scan *scan)
{
	scan_blanks(scan);
	return scan->at == scan->end;
}
