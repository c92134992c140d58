// A named range on the profiler's timeline, from here to the end of the scope.
#pragma once

#include <nvtx3/nvToolsExt.h>

struct Range {
    explicit Range(const char* name) { nvtxRangePushA(name); }
    ~Range() { nvtxRangePop(); }
};
