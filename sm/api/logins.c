#include "sm/api/logins.h"

#include <arpa/inet.h>
#include <crypt.h>
#include <glib.h>
#include <gnutls/gnutls.h>

#include "ib/base/time.h"

/* Clients that share a counter share its limit, so no number of them takes more memory. */
enum { COUNTERS = 1 << 14, CREDENTIALS_MAX = 512, PROOFS_MAX = 1024, NETWORK_BYTES = 8 };

struct counter {
	uint64_t until;
	unsigned failures;
};

struct logins {
	pthread_mutex_t lock;
	uint32_t key[8];
	GHashTable *proofs; /* a hash -> the keyed digest of its password */
	struct counter counters[COUNTERS];
};

struct logins *logins_new(void)
{
	struct logins *logins = g_new0(struct logins, 1);

	pthread_mutex_init(&logins->lock, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(logins->key); i++)
		logins->key[i] = arc4random();
	logins->proofs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return logins;
}

void logins_free(struct logins *logins)
{
	pthread_mutex_destroy(&logins->lock);
	g_hash_table_unref(logins->proofs);
	g_free(logins);
}

/* The key is secret, so the time that a look-up takes tells nothing. */
static char *digest(const struct logins *logins, const char *first, const char *second)
{
	g_autofree char *both = g_strconcat(first, "\n", second, NULL);

	return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)logins->key,
					 sizeof(logins->key), both, -1);
}

/* One host may use all of an IPv6 network. */
static struct counter *counter_of(struct logins *logins, const char *address, const char *user)
{
	char network[INET6_ADDRSTRLEN];
	struct in6_addr v6;

	if (inet_pton(AF_INET6, address, &v6) == 1 && !IN6_IS_ADDR_V4MAPPED(&v6)) {
		memset(v6.s6_addr + NETWORK_BYTES, 0, sizeof(v6) - NETWORK_BYTES);
		address = inet_ntop(AF_INET6, &v6, network, sizeof(network));
	}
	g_autofree char *text = digest(logins, address, user);

	return &logins->counters[g_str_hash(text) % COUNTERS];
}

static unsigned failures_of(const struct counter *counter, uint64_t now)
{
	return now < counter->until ? counter->failures : 0;
}

static void count_failure(struct counter *counter, uint64_t now)
{
	if (now >= counter->until)
		*counter = (struct counter){ now + SECONDS(LOGIN_WINDOW_SECONDS), 0 };
	counter->failures++;
}

static void count_guess(struct login *login, struct counter *user)
{
	if (!login->is_counted)
		count_failure(user, login->now);
	login->is_counted = true;
}

/* "user:password", or NULL. */
static char *decode(const char *authorization)
{
	static const char scheme[] = "Basic ";
	gsize size;

	if (!authorization || g_ascii_strncasecmp(authorization, scheme, strlen(scheme)) != 0 ||
	    strlen(authorization) > CREDENTIALS_MAX)
		return NULL;
	g_autofree char *bytes = (char *)g_base64_decode(authorization + strlen(scheme), &size);

	return size && memchr(bytes, ':', size) && !memchr(bytes, 0, size) ?
		       g_strndup(bytes, size) :
		       NULL;
}

static const struct api_user *find_user(const struct policy *policy, const char *name)
{
	for (unsigned i = 0; i < policy->secrets.api_users.count; i++)
		if (strcmp(policy->secrets.api_users.at[i].name, name) == 0)
			return &policy->secrets.api_users.at[i];
	return NULL;
}

/* An unknown user takes as long as a known one. */
static bool is_right(const struct login *login, const char *password)
{
	const struct api_user *model = login->user ?: login->policy->secrets.api_users.at;
	g_autofree struct crypt_data *work = g_new0(struct crypt_data, 1);
	const char *hash = login->policy->secrets.api_users.count ?
				   crypt_rn(password, model->password_hash, work, sizeof(*work)) :
				   NULL;

	return login->user && hash && strlen(hash) == strlen(model->password_hash) &&
	       gnutls_memcmp(hash, model->password_hash, strlen(hash)) == 0;
}

enum login_verdict logins_check(struct logins *logins, struct login *login, bool may_hash)
{
	g_autofree char *name = decode(login->authorization);

	if (!name)
		return LOGIN_MISSING;
	char *password = strchr(name, ':');

	*password++ = '\0';
	login->user = find_user(login->policy, name);

	const char *hash = login->user ? login->user->password_hash : "";
	g_autofree char *proof = digest(logins, hash, password);
	struct counter *address = counter_of(logins, login->address, ":");
	struct counter *user = counter_of(logins, login->address, login->user ? name : "");
	enum login_verdict verdict = LOGIN_UNPROVEN;

	pthread_mutex_lock(&logins->lock);
	const char *proven = g_hash_table_lookup(logins->proofs, hash);
	bool user_barred =
		!login->is_counted && failures_of(user, login->now) >= LOGIN_FAILURES_PER_USER;

	if (!user_barred && g_strcmp0(proven, proof) == 0)
		verdict = LOGIN_GOOD;
	else if (user_barred || failures_of(address, login->now) >= LOGIN_FAILURES_PER_ADDRESS)
		verdict = LOGIN_BARRED;
	/* A guess at a proven password has had its answer, even if it is never hashed. */
	if (proven && verdict != LOGIN_GOOD)
		count_guess(login, user);
	pthread_mutex_unlock(&logins->lock);
	if (verdict != LOGIN_UNPROVEN || !may_hash)
		return verdict;
	bool right = is_right(login, password);

	pthread_mutex_lock(&logins->lock);
	if (g_hash_table_size(logins->proofs) >= PROOFS_MAX)
		g_hash_table_remove_all(logins->proofs);
	if (right) {
		g_hash_table_insert(logins->proofs, g_strdup(hash), g_steal_pointer(&proof));
	} else {
		count_guess(login, user);
		count_failure(address, login->now);
	}
	pthread_mutex_unlock(&logins->lock);
	return right ? LOGIN_GOOD : LOGIN_WRONG;
}
