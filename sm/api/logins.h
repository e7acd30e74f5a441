/*
 * logins: who a request's Basic credentials belong to. A password hash is slow on purpose, so
 * credentials that have been proven once are known at once, and only the others are hashed.
 * For any thread.
 */
#pragma once

#include "sm/policy/policy.h"

/* Within a minute. After the first limit that user is refused there, and after the second any
 * login. */
enum { LOGIN_FAILURES_PER_USER = 10, LOGIN_FAILURES_PER_ADDRESS = 60, LOGIN_WINDOW_SECONDS = 60 };

enum login_verdict { LOGIN_GOOD, LOGIN_MISSING, LOGIN_WRONG, LOGIN_BARRED, LOGIN_UNPROVEN };

struct login {
	const struct policy *policy;
	const char *authorization; /* the header, or NULL */
	const char *address;
	uint64_t now;
	const struct api_user *user; /* the result; the policy's, or NULL */
	bool is_counted; /* as a failure, by an earlier check of the same request */
};

struct logins *logins_new(void);
void logins_free(struct logins *logins);
/* Unless it `may_hash`, it never waits, and may find them unproven. */
enum login_verdict logins_check(struct logins *logins, struct login *login, bool may_hash);
