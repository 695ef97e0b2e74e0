/* Prefetching for calls of the microkernel that take several panels. */
#ifndef DNNB_JOINED_H
#define DNNB_JOINED_H

#include "ukernel/base.h"
#include "ukernel/brgemm_api.h"

/* Joined panels are all needed at once. So a task's calls, in turn, fetch all of the next task's B,
 * from `first` to `end`, unless it is not new. The task makes `passes` over a block of one panel,
 * and this call starts with pass number `pass`. */
INLINE void fetch_share(brgemm_call *call, const char *first, const char *end, bool is_new,
                        int64_t pass, int64_t passes) {
    const int64_t share = (end - first) / passes;
    call->ahead = first + pass * share;
    call->ahead_end = call->ahead + is_new * (call->more.panels + 1) * share;
}

#endif
