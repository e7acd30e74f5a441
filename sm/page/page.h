/*
 * page: the web page, as one document that loads no other. It knows nothing of the subnet: either
 * its data is put into it, or it calls the API. docs/internals/page.md describes the scripts.
 */
#pragma once

/* Free each result with g_free(). */

/* `saved` is the JSON that it shows, or NULL for a page that calls the API beside it. */
char *page_text(const char *saved);
/* The Content-Security-Policy header that goes with the latter, as "Name: value". */
char *page_policy_header(void);
