/* vectors: loops over many bytes at once. The results are the same on any processor. */
#pragma once

#include <stdint.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Lets a function use AVX2. The choice is made as the program loads, too early for a sanitizer. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) &&                 \
	!defined(__SANITIZE_ADDRESS__)
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default"), flatten))
#else
#define WIDE_VECTORS
#endif

/* A bit for each of 64 bytes that differs. */
static inline uint64_t unequal_bytes(const uint8_t *a, const uint8_t *b)
{
	uint64_t equal = 0;

#ifdef __SSE2__
#pragma GCC unroll 4
	for (unsigned at = 0; at < 64; at += sizeof(__m128i))
		equal |= (uint64_t)_mm_movemask_epi8(
				 _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(a + at)),
						_mm_loadu_si128((const __m128i *)(b + at))))
			 << at;
#else
	for (unsigned at = 0; at < 64; at++)
		equal |= (uint64_t)(a[at] == b[at]) << at;
#endif
	return ~equal;
}
